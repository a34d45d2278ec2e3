//! How a condition comes out on the target: one machine, one process, no NVIDIA GPU.

use portproof_model::Target;
use ruff_python_ast::{BoolOp, CmpOp, Expr, ExprCall, ExprCompare, Stmt, UnaryOp};

use super::Reader;
use super::guards::is_probe;
use super::syntax::{boolean, device_kind, elements, integer, is_off, last_name, mentions, method, string};
use super::value::Value;
use crate::patch::helper_function;
use crate::rules::versions;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Truth {
    Yes,
    No,
    /// True only where an optional package is there.
    Installed,
    /// True wherever an optional package is not there.
    Missing,
    Unknown,
}

impl Truth {
    fn of(fact: bool) -> Self {
        if fact { Self::Yes } else { Self::No }
    }

    pub fn not(self) -> Self {
        match self {
            Self::Yes => Self::No,
            Self::No => Self::Yes,
            Self::Installed => Self::Missing,
            Self::Missing => Self::Installed,
            Self::Unknown => Self::Unknown,
        }
    }

    fn and(self, other: Self) -> Self {
        let strongest = [Self::No, Self::Installed, Self::Unknown, Self::Missing];
        strongest.into_iter().find(|&truth| self == truth || other == truth).unwrap_or(Self::Yes)
    }

    pub(super) fn not_if(self, negate: bool) -> Self {
        if negate { self.not() } else { self }
    }
}

/// The words that may stand beside `cuda` or `gpu` in the name of a switch for it.
#[rustfmt::skip]
const SWITCH_WORDS: &[&str] = &[
    "", "use", "uses", "using", "is", "has", "have", "with", "on", "enable", "enabled", "available", "avail", "torch",
    "flag", "train", "run", "id", "ids", "n", "num", "count", "multi", "no", "disable", "and", "initialized",
    "force",
];

impl Reader<'_> {
    pub fn truth(&self, test: &Expr) -> Truth {
        match test {
            Expr::UnaryOp(negated) if negated.op == UnaryOp::Not => self.truth(&negated.operand).not(),
            Expr::BoolOp(chain) => {
                let is_or = chain.op == BoolOp::Or;
                let parts = chain.values.iter().map(|part| self.truth(part).not_if(is_or));
                parts.fold(Truth::Yes, Truth::and).not_if(is_or)
            }
            Expr::Compare(comparison) => self.comparison_truth(comparison),
            Expr::Call(call) => self.call_truth(call),
            Expr::Named(kept)
                if let Expr::Call(call) = &*kept.value
                    && self.names.qualified(&call.func).is_some_and(|it| is_probe(&it)) =>
            {
                self.truth(&kept.value)
            }
            Expr::Name(_) | Expr::Attribute(_) | Expr::Subscript(_) => self.name_truth(test),
            _ => Truth::Unknown,
        }
    }

    /// Of `a if test else b`, the arm that the target takes, if that is known. Anything else stays as it is.
    pub fn taken_arm<'e>(&self, value: &'e Expr) -> &'e Expr {
        match value.as_if_expr().map(|choice| (choice, self.truth(&choice.test))) {
            Some((choice, Truth::Yes)) => &choice.body,
            Some((choice, Truth::No)) => &choice.orelse,
            _ => value,
        }
    }

    /// ROCm answers to the name `cuda`.
    pub fn device_name(&self) -> &'static str {
        if self.target == Target::Rocm { "cuda" } else { self.target.as_str() }
    }

    fn is_device(&self, kind: &str) -> Truth {
        Truth::of(kind == self.device_name())
    }

    /// A GPU switch or count may be anything on ROCm, and is off elsewhere.
    fn off_unless_rocm(&self) -> Truth {
        if self.target == Target::Rocm { Truth::Unknown } else { Truth::No }
    }

    fn name_truth(&self, test: &Expr) -> Truth {
        if test.as_name_expr().is_some_and(|name| self.names.optional.contains(name.id.as_str())) {
            return Truth::Installed;
        }
        if test.is_name_expr() && self.names.import_errors.contains(&self.text(test)) {
            return Truth::Missing;
        }
        if let Some(known @ (Truth::Yes | Truth::No)) = self.property_truth(test) {
            return known;
        }
        match (self.value(test), self.names.qualified(test).as_deref()) {
            (Value::CudaProbe, _) => self.is_device("cuda"),
            (Value::Test(truth), _) => truth,
            (_, Some("six.PY2")) => Truth::Installed,
            (_, Some("six.PY3")) => Truth::Missing,
            (_, Some("torch.version.cuda")) => Truth::No,
            (_, Some("torch.version.hip")) => Truth::of(self.target == Target::Rocm),
            (_, Some("torch.utils.cpp_extension.CUDA_HOME")) => Truth::No,
            // Without its brackets the function is always true: a common slip.
            (_, Some("torch.cuda.is_available")) => Truth::Yes,
            _ => last_name(test).map_or(Truth::Unknown, |name| self.truth_by_name(name)),
        }
    }

    /// For `self.name`, where that is a property of the class being read.
    pub(super) fn property_truth(&self, test: &Expr) -> Option<Truth> {
        self.properties.get(&(self.class?, self.text(test).strip_prefix("self.")?)).copied()
    }

    pub(super) fn truth_by_name(&self, name: &str) -> Truth {
        // Most names have none of the letters in a row that the rest looks for.
        if !name.as_bytes().windows(3).any(may_tell) {
            return Truth::Unknown;
        }
        let lower = name.to_ascii_lowercase();
        let is_gpu = |word: &str| matches!(word, "cuda" | "gpu" | "gpus" | "ngpu" | "ngpus");
        let words = || lower.split('_');
        let is_about = |wanted: &dyn Fn(&str) -> bool| {
            words().any(wanted) && words().all(|word| wanted(word) || SWITCH_WORDS.contains(&word))
        };
        let is_negative = words().any(|word| matches!(word, "no" | "disable"));
        let asks_for_package = mentions(&lower, &["available", "installed"])
            || name.trim_start_matches('_').starts_with("HAS_")
            || name.trim_start_matches('_').starts_with("HAVE_");
        match lower.as_str() {
            "type_checking" => Truth::No,
            "is_cuda" => self.is_device("cuda"),
            "is_mps" => self.is_device("mps"),
            _ if is_about(&is_gpu) => self.off_unless_rocm().not_if(is_negative),
            _ if lower.starts_with("dist_on_") || is_about(&is_about_processes) => {
                self.off_unless_rocm().not_if(is_negative)
            }
            // Every current torch has this attention, so the other arm is for an old release.
            _ if asks_for_package && lower.starts_with("sdp") => Truth::Missing,
            _ if asks_for_package => Truth::Installed,
            _ => Truth::Unknown,
        }
    }

    fn call_truth(&self, call: &ExprCall) -> Truth {
        let first = call.arguments.args.first();
        match self.names.qualified(&call.func).as_deref() {
            Some("torch.cuda.is_available" | "torch.cuda.is_initialized" | "torch.cuda.device_count")
            | Some("torch.backends.cuda.is_built" | "torch.backends.cudnn.is_available") => {
                self.is_device("cuda")
            }
            Some(
                "torch.backends.mps.is_available" | "torch.backends.mps.is_built" | "torch.mps.is_available",
            ) => self.is_device("mps"),
            Some("torch.xpu.is_available") => self.is_device("xpu"),
            Some("torch.accelerator.is_available") => Truth::of(self.target != Target::Cpu),
            Some("torch.cuda.is_bf16_supported") => self.off_unless_rocm(),
            Some("torch.distributed.is_initialized" | "torch.distributed.is_nccl_available") => {
                self.off_unless_rocm()
            }
            Some("torch.distributed.is_available") => Truth::Unknown,
            Some(name) if helper_function(name).is_some() => self.helper_truth(name),
            Some("importlib.util.find_spec" | "shutil.which") => Truth::Installed,
            Some("os.environ.get" | "os.getenv")
                if first.and_then(string).is_some_and(is_launcher_variable) =>
            {
                self.off_unless_rocm()
            }
            _ => match (method(call), last_name(&call.func), first) {
                (Some((_, "startswith")), _, Some(prefix)) => self.names_device(prefix),
                (None, Some("len" | "bool" | "int" | "exists"), Some(inner)) => self.truth(inner),
                _ if let Some(name) = option_fetched_by(call) => self.truth_by_name(name),
                (None, Some("hasattr"), _) => self.has_attribute(call),
                (None, Some(name), _) if self.predicates.contains_key(name) => self.predicates[name],
                (_, Some(name), _) => self.truth_by_name(name),
                _ => Truth::Unknown,
            },
        }
    }

    fn helper_truth(&self, name: &str) -> Truth {
        match helper_function(name) {
            Some("is_available" | "device_count" | "holds") if self.target == Target::Cpu => Truth::No,
            Some("is_available") => Truth::Yes,
            _ => Truth::Unknown,
        }
    }

    /// What a function such as `can_use_kernel(x)` returns, if its first lines settle that.
    pub(super) fn returned_truth(&self, body: &[Stmt]) -> Truth {
        let returned = |body: &[Stmt]| match body.last() {
            Some(Stmt::Return(result)) => result.value.as_deref().map(|value| {
                boolean(value).map_or_else(
                    || if self.is_test(value) { self.truth(value) } else { Truth::Unknown },
                    Truth::of,
                )
            }),
            _ => None,
        };
        let mut so_far = Truth::Yes;
        for (index, statement) in body.iter().enumerate() {
            match statement {
                Stmt::If(branch)
                    if branch.elif_else_clauses.is_empty() && returned(&branch.body) == Some(Truth::No) =>
                {
                    so_far = so_far.and(self.truth(&branch.test).not());
                }
                Stmt::Return(_) => return so_far.and(returned(&body[..=index]).unwrap_or(Truth::Unknown)),
                Stmt::Expr(_) | Stmt::Assert(_) | Stmt::Assign(_) | Stmt::Global(_) => {}
                _ => break,
            }
        }
        so_far.and(Truth::Unknown)
    }

    fn has_attribute(&self, call: &ExprCall) -> Truth {
        match call.arguments.args.get(1).and_then(string) {
            Some(name) if name == self.device_name() => Truth::Yes,
            // The other arm is then for an old release.
            Some(name)
                if call
                    .arguments
                    .args
                    .first()
                    .and_then(|it| self.names.qualified(it))
                    .is_some_and(|owner| versions::is_in_every_new_release(&owner, name)) =>
            {
                Truth::Missing
            }
            _ if call.arguments.args.first().is_some_and(|owner| self.names.qualified(owner).is_some()) => {
                Truth::Installed
            }
            _ => Truth::Unknown,
        }
    }

    /// Whether a literal device, or a list of them, includes the target's.
    fn names_device(&self, literal: &Expr) -> Truth {
        if let Some(elements) = elements(literal) {
            let misses = elements.iter().map(|element| self.names_device(element).not());
            return if elements.is_empty() {
                Truth::Unknown
            } else {
                misses.fold(Truth::Yes, Truth::and).not()
            };
        }
        match string(self.names.inside_device(literal)) {
            Some("gpu" | "nccl") => self.off_unless_rocm(),
            text => text.and_then(device_kind).map_or(Truth::Unknown, |kind| self.is_device(kind)),
        }
    }

    fn comparison_truth(&self, comparison: &ExprCompare) -> Truth {
        let ([op], [right]) = (&*comparison.ops, &*comparison.comparators) else { return Truth::Unknown };
        let left = &*comparison.left;
        if let Some(is_met) = versions::outcome_of_test(self, left, *op, right) {
            // The arm for older releases is then like one for a package that is not there.
            return Truth::Missing.not_if(!is_met);
        }
        let is_negative = matches!(op, CmpOp::NotEq | CmpOp::NotIn | CmpOp::IsNot);
        if let Some(number) = integer(right) {
            // `VERSION == 2`, where a failed import leaves `None`.
            if number != 0 && op.is_eq() && self.names.optional.contains(self.text(left)) {
                return Truth::Installed;
            }
            return self.count_truth(left, *op, number);
        }
        let truth = match boolean(right) {
            Some(literal) => self.truth(left).not_if(!literal),
            None if right.is_none_literal_expr() => self.truth(left).not(),
            None if string(left).is_some_and(is_launcher_variable) => self.off_unless_rocm(),
            None if string(right) == Some("1") && self.text(left).contains("FORCE_CUDA") => Truth::No,
            None if self.names.is(right, "sys.modules") => Truth::Installed,
            None if string(right).is_some_and(|it| {
                self.names.signs_of_import.contains(&(self.text(left), it))
                    || self.names.is_optional_variant(it)
            }) =>
            {
                Truth::Installed
            }
            None if self.names.is(left, "sys.platform") || self.text(left) == "platform.system()" => {
                self.is_system(right)
            }
            // A `torch.device` equals no string: a common slip.
            None if self.target == Target::Cpu
                && string(right) == Some("cpu")
                && self.is_device_object(left) =>
            {
                Truth::No
            }
            None => match self.names_device(right) {
                Truth::Unknown => self.names_device(left),
                known => known,
            },
        };
        truth.not_if(is_negative)
    }

    fn is_device_object(&self, variable: &Expr) -> bool {
        let made = variable.as_name_expr().and_then(|it| self.sole_value(&it.id)?.as_call_expr());
        made.is_some_and(|call| self.names.is(&call.func, "torch.device"))
    }

    fn is_system(&self, name: &Expr) -> Truth {
        match string(name) {
            Some(name) if self.target == Target::Mps => Truth::of(name.eq_ignore_ascii_case("darwin")),
            _ => Truth::Unknown,
        }
    }

    /// `device_count() > 1`, `world_size == 1`, `local_rank != -1`.
    fn count_truth(&self, counted: &Expr, op: CmpOp, number: i64) -> Truth {
        let name = last_name(counted.as_call_expr().map_or(counted, |call| &call.func)).unwrap_or_default();
        let is_index = mentions(name, &["local_rank"]) && number == -1
            || matches!(name, "gpu" | "gpu_id" | "cuda") && self.truth(counted) == Truth::No;
        let count = match () {
            () if self.target == Target::Rocm => return Truth::Unknown,
            () if is_index => -1,
            () if mentions(name, &["world_size"])
                || self.text(counted).contains("WORLD_SIZE") && !self.text(counted).contains(", 0)") =>
            {
                1
            }
            () if self.truth(counted) == Truth::No && self.text(counted).contains("RANK") => -1,
            () if self.truth(counted) == Truth::No => 0,
            () => return Truth::Unknown,
        };
        match op {
            // A count of GPUs that the user passes in may well be 1.
            CmpOp::Eq | CmpOp::NotEq if count == 0 && number == 1 => Truth::Unknown,
            CmpOp::Eq => Truth::of(count == number),
            CmpOp::NotEq => Truth::of(count != number),
            CmpOp::Lt => Truth::of(count < number),
            CmpOp::LtE => Truth::of(count <= number),
            CmpOp::Gt => Truth::of(count > number),
            CmpOp::GtE => Truth::of(count >= number),
            _ => Truth::Unknown,
        }
    }
}

/// The start of a word that `truth_by_name` knows, in any letter case.
fn may_tell(letters: &[u8]) -> bool {
    let lower = [letters[0] | 0x20, letters[1] | 0x20, letters[2] | 0x20];
    matches!(&lower, b"cud" | b"gpu" | b"mps" | b"ddp" | b"dis" | b"ava" | b"ins" | b"has" | b"hav" | b"che")
}

/// The switch for the GPU in `getattr(args, "cuda", False)` or `options.get("use_gpu")`, unless its default is on.
pub(super) fn option_fetched_by(call: &ExprCall) -> Option<&str> {
    let (name, default) = match (last_name(&call.func)?, &*call.arguments.args) {
        ("getattr", [_, name, default @ ..]) | ("get", [name, default @ ..]) => (string(name)?, default),
        _ => return None,
    };
    let is_option =
        mentions(name, &["cuda", "gpu"]) && name != "is_cuda" && !name.contains(char::is_uppercase);
    (is_option && default.iter().all(is_off)).then_some(name)
}

/// One word of a switch's name, in lower case.
pub fn is_about_processes(word: &str) -> bool {
    matches!(word, "ddp" | "distributed" | "dist")
}

/// Variables that only a scheduler or a multi-process launcher sets.
pub fn is_launcher_variable(name: &str) -> bool {
    is_set_by_torchrun(name)
        || ["SLURM_", "PBS_", "LSB_", "SGE_", "OMPI_"].iter().any(|prefix| name.starts_with(prefix))
}

/// It runs anywhere.
pub fn is_set_by_torchrun(variable: &str) -> bool {
    matches!(variable, "RANK" | "LOCAL_RANK" | "WORLD_SIZE")
}
