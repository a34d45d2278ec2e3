//! The little that can be known of a value from the lines above it.

use ruff_python_ast::{Expr, ExprCall, Number};
use ruff_text_size::{Ranged, TextRange};

use super::Reader;
use super::batches::Field;
use super::names::Meaning;
use super::syntax::{elements, has_unpacking, integer, keyword, last_name, mentions, method, string};
use super::truth::Truth;
use crate::rules::kernels::builds_for_cuda;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// `None`, or a function that only raises: what stands in for a missing import.
    Placeholder,
    /// Exactly `torch.cuda.is_available()`.
    CudaProbe,
    Test(Truth),
    /// The string literal at this place.
    Text(TextRange),
    /// A module that was compiled at run time.
    Compiled,
    /// A C++ file, or a list of them with no CUDA source among them.
    CppSources,
    NumpyGenerator,
    Array64,
    NarrowArray,
    Tensor64,
    /// A tensor made from an array of unknown type.
    FromArray,
    HostTensor,
    /// What one of torch's constructors made where it was given no device.
    Unplaced,
    /// An array of whole numbers, such as an image as it was read, which becomes float64 when divided.
    Integers,
    /// The number of a device.
    Index,
    /// What a tensor's `get_device()` says.
    TensorsIndex,
    /// `torch.float64`.
    WideType,
    /// A lambda or a nested function, which cannot be pickled.
    LocalFunction,
    /// One of Python's own.
    Float,
    Loader,
    /// `enumerate` of a loader.
    NumberedLoader,
    WrappedLoader,
    /// A batch from a loader or a part of one, still on the host and of its samples' type.
    Batch(Field),
    /// A part of a batch that was given another type, and is still on the host.
    CastBatch,
    /// What pandas read, whose numbers are float64 or whole.
    Table,
}

impl Value {
    /// A tensor that was made on the CPU, or fetched to it.
    pub fn is_on_host(self) -> bool {
        matches!(self, Self::HostTensor | Self::Tensor64 | Self::FromArray)
    }

    /// One part of a batch, where the loader left it.
    pub fn is_loaded_part(self) -> bool {
        matches!(self, Self::Batch(Field::Position(..) | Field::Key(_)) | Self::CastBatch)
    }
}

#[rustfmt::skip]
const MAKES_FLOAT64: &[&str] = &[
    "zeros", "ones", "empty", "eye", "identity", "linspace", "logspace", "loadtxt", "genfromtxt", "interp",
    "rand", "randn", "random", "random_sample", "normal", "uniform", "standard_normal", "multivariate_normal",
    "beta", "gamma", "exponential", "dirichlet", "float64", "hanning", "hamming",
];
#[rustfmt::skip]
const MAKES_TENSOR: &[&str] = &[
    "torch.zeros", "torch.ones", "torch.empty", "torch.eye", "torch.full", "torch.arange", "torch.linspace",
    "torch.rand", "torch.randn",
];
#[rustfmt::skip]
const KEEPS_TYPE: &[&str] = &[
    "array", "asarray", "ascontiguousarray", "stack", "vstack", "hstack", "concatenate", "append", "reshape",
    "transpose", "squeeze", "unsqueeze", "expand_dims", "expand", "permute", "view", "flatten", "copy", "clone",
    "contiguous", "detach", "repeat", "tile", "clip", "sin", "cos", "exp", "log", "sqrt", "abs", "cumprod",
    "cumsum", "mean", "sum", "dot", "matmul", "inv", "full", "meshgrid",
];

impl Reader<'_> {
    pub fn value(&self, expr: &Expr) -> Value {
        match expr {
            Expr::NoneLiteral(_) => Value::Placeholder,
            Expr::StringLiteral(text) => Value::Text(text.range()),
            // After `scaler = GradScaler() if use_cuda else None`, testing the name is testing for CUDA.
            Expr::If(choice) => match self.truth(&choice.test) {
                Truth::No if choice.orelse.is_none_literal_expr() => Value::Test(Truth::No),
                Truth::Yes if choice.body.is_none_literal_expr() => Value::Test(Truth::No),
                _ => Value::Unknown,
            },
            Expr::Name(name) => match self.names.get(&name.id).map(|binding| &binding.meaning) {
                Some(Meaning::Value(value)) => *value,
                _ => Value::Unknown,
            },
            Expr::Attribute(attribute) if attribute.attr.as_str() == "T" => self.value(&attribute.value),
            Expr::Attribute(part)
                if matches!(part.attr.as_str(), "values" | "iloc" | "loc")
                    && self.value(&part.value) == Value::Table =>
            {
                Value::Table
            }
            Expr::Attribute(part) if &part.attr == "float64" && self.names.is(&part.value, "torch") => {
                Value::WideType
            }
            Expr::Lambda(_) => Value::LocalFunction,
            Expr::Attribute(_) => {
                self.names.attributes.get(self.text(expr)).copied().unwrap_or(Value::Unknown)
            }
            Expr::Subscript(item) => match self.value(&item.value) {
                Value::Batch(Field::Whole) => {
                    let part = Field::at(&item.slice).or(item.slice.is_name_expr().then_some(Field::Each));
                    part.filter(|it| !self.replaced_parts.contains(it)).map_or(Value::Unknown, Value::Batch)
                }
                kept @ (Value::Batch(_)
                | Value::CastBatch
                | Value::Table
                | Value::Integers
                | Value::Array64
                | Value::Tensor64
                | Value::FromArray) => kept,
                _ => Value::Unknown,
            },
            _ if is_joined_path(expr) && self.are_cpp_files(std::slice::from_ref(expr)) => Value::CppSources,
            Expr::BinOp(operation) if operation.op.is_div() && operation.right.is_number_literal_expr() => {
                match self.value(&operation.left) {
                    Value::Integers | Value::Table => Value::Array64,
                    kept @ (Value::Array64 | Value::Tensor64 | Value::FromArray | Value::Float) => kept,
                    _ => Value::Unknown,
                }
            }
            Expr::BinOp(operation) if operation.op.is_div() && operation.left.is_number_literal_expr() => {
                match self.value(&operation.right) {
                    Value::Integers => Value::Array64,
                    _ => self.widest([&*operation.right]),
                }
            }
            Expr::BinOp(operation) => self.widest([&*operation.left, &*operation.right]),
            Expr::Call(call) => self
                .loader_result(call)
                .or_else(|| self.own_result(call))
                .unwrap_or_else(|| self.result(call)),
            Expr::List(list) if self.are_cpp_files(&list.elts) => Value::CppSources,
            _ => Value::Unknown,
        }
    }

    /// `torch.tensor` of a tensor stays on that one's device.
    fn may_be_tensor(&self, data: &Expr) -> bool {
        !data.is_literal_expr()
            && !matches!(data, Expr::List(_) | Expr::ListComp(_) | Expr::Tuple(_))
            && !matches!(self.value(data), Value::NarrowArray | Value::Integers)
            && !last_name(data).is_some_and(|name| name.ends_with("list") || name.ends_with("lst"))
    }

    fn are_cpp_files(&self, files: &[Expr]) -> bool {
        let is_cpp = |file| self.text(file).trim_end_matches([')', '"', '\'']).ends_with(".cpp");
        !files.is_empty() && files.iter().all(is_cpp)
    }

    /// The text of a plain string, or of a variable that was last given one.
    pub fn text_value(&self, expr: &Expr) -> Option<&str> {
        let Value::Text(range) = self.value(expr) else { return None };
        Some(self.text(range).trim_matches(['"', '\'']))
    }

    /// Float64 spreads through arithmetic.
    fn widest<'e>(&self, operands: impl IntoIterator<Item = &'e Expr>) -> Value {
        let mut widest = Value::Unknown;
        for operand in operands {
            match elements(operand).map_or_else(|| self.value(operand), |elements| self.widest(elements)) {
                wide @ (Value::Array64 | Value::Tensor64) => return wide,
                Value::FromArray => widest = Value::FromArray,
                _ => {}
            }
        }
        widest
    }

    fn result(&self, call: &ExprCall) -> Value {
        match self.names.qualified(&call.func).as_deref() {
            Some("torch.cuda.is_available") => Value::CudaProbe,
            Some(name) if name.starts_with("sklearn.") && name.ends_with(".compute_class_weight") => {
                Value::Array64
            }
            Some("cv2.Canny") => Value::NarrowArray,
            Some("cv2.imread" | "imageio.imread" | "imageio.v2.imread" | "skimage.io.imread") => {
                Value::Integers
            }
            Some("cv2.cvtColor" | "cv2.resize" | "torch.autograd.Variable") => {
                call.arguments.args.first().map_or(Value::Unknown, |image| self.value(image))
            }
            None if last_name(&call.func) == Some("float") && call.func.is_name_expr() => Value::Float,
            Some(name @ ("torch.utils.cpp_extension.load" | "torch.utils.cpp_extension.load_inline"))
                if builds_for_cuda(self, call, name) =>
            {
                Value::Compiled
            }
            Some(name @ ("torch.from_numpy" | "torch.tensor" | "torch.as_tensor")) => {
                match (keyword(call, "dtype"), call.arguments.args.first().map(|data| self.value(data))) {
                    (Some(dtype), _) if self.is_float64(dtype) => Value::Tensor64,
                    (None, Some(Value::Array64)) => Value::Tensor64,
                    (None, Some(_)) if self.is_numpys_number(&call.arguments.args[0]) => Value::Tensor64,
                    (None, Some(Value::Unknown | Value::Table)) if name == "torch.from_numpy" => {
                        Value::FromArray
                    }
                    (None, Some(Value::Unknown))
                        if keyword(call, "device").is_none()
                            && self.text(&call.arguments).starts_with("(np.load(") =>
                    {
                        Value::FromArray
                    }
                    _ if keyword(call, "device").is_none() && name == "torch.from_numpy" => Value::HostTensor,
                    _ if keyword(call, "device").is_none()
                        && name == "torch.tensor"
                        && !call.arguments.args.first().is_some_and(|it| self.may_be_tensor(it)) =>
                    {
                        Value::Unplaced
                    }
                    _ => Value::Unknown,
                }
            }
            Some("torch.DoubleTensor") => Value::Tensor64,
            Some(name) if name.starts_with("pandas.read_") && keyword(call, "dtype").is_none() => {
                // The binary formats keep the types that were saved.
                let is_text = ["csv", "table", "excel", "json"].iter().any(|end| name.ends_with(end));
                if is_text { Value::Table } else { Value::Unknown }
            }
            Some(name) if name.starts_with("numpy.") => self.numpy_result(call),
            Some(name) if name.starts_with("torch.") => match keyword(call, "dtype") {
                Some(dtype) if self.is_float64(dtype) && keyword(call, "device").is_none() => Value::Tensor64,
                _ if MAKES_TENSOR.contains(&name)
                    && keyword(call, "device").is_none()
                    && !has_unpacking(call) =>
                {
                    Value::Unplaced
                }
                _ => Value::Unknown,
            },
            _ => self.method_result(call),
        }
    }

    /// `np.log(1 / 0.07)`. In arithmetic with a tensor it widens nothing, so it is no array.
    fn is_numpys_number(&self, data: &Expr) -> bool {
        data.as_call_expr().is_some_and(|call| {
            matches!(
                self.names.qualified(&call.func).as_deref(),
                Some("numpy.log" | "numpy.exp" | "numpy.sqrt")
            ) && !self.text(&call.arguments).contains(char::is_alphabetic)
        })
    }

    fn numpy_result(&self, call: &ExprCall) -> Value {
        let name = last_name(&call.func).unwrap_or_default();
        let takes_dtype_second = matches!(name, "zeros" | "ones" | "empty" | "array" | "asarray");
        let second = call.arguments.args.get(1).filter(|_| takes_dtype_second);
        match keyword(call, "dtype").or(second) {
            Some(dtype) => self.array_of(dtype),
            None if matches!(name, "RandomState" | "default_rng") => Value::NumpyGenerator,
            None if MAKES_FLOAT64.contains(&name) => Value::Array64,
            None if matches!(name, "array" | "asarray")
                && self.text(&call.arguments).starts_with("(Image.open(") =>
            {
                Value::Integers
            }
            None if matches!(name, "array" | "arange") && call.arguments.args.iter().any(holds_float) => {
                Value::Array64
            }
            None if matches!(name, "bincount" | "randint")
                || name == "arange" && call.arguments.args.iter().all(|it| integer(it).is_some()) =>
            {
                Value::Integers
            }
            None if KEEPS_TYPE.contains(&name) => match call.arguments.args.first() {
                // The loop's own variable is not bound here.
                Some(Expr::ListComp(rows)) => self.widest(Some(&*rows.elt).filter(|it| !it.is_name_expr())),
                data => self.widest(data),
            },
            None => Value::Unknown,
        }
    }

    fn method_result(&self, call: &ExprCall) -> Value {
        let Some((receiver, name)) = method(call) else { return Value::Unknown };
        match name {
            "astype" => call.arguments.args.first().map_or(Value::Unknown, |dtype| self.array_of(dtype)),
            "cpu" => Value::HostTensor,
            "get_device"
                if call.arguments.is_empty()
                    && self.text(receiver) != "self"
                    && self.names.qualified(receiver).is_none() =>
            {
                Value::TensorsIndex
            }
            "double" => Value::Tensor64,
            "float" | "long" | "half" if self.value(receiver).is_loaded_part() => Value::CastBatch,
            "transform" | "fit_transform" if mentions(self.text(receiver), &["scaler"]) => {
                match call.arguments.args.first().map(|data| self.value(data)) {
                    Some(Value::Table | Value::Array64) => Value::Array64,
                    _ => Value::Unknown,
                }
            }
            "drop" | "dropna" | "fillna" if self.value(receiver) == Value::Table => Value::Table,
            "to_numpy" if call.arguments.is_empty() && self.value(receiver) == Value::Table => Value::Table,
            _ if KEEPS_TYPE.contains(&name) => self.value(receiver),
            _ if MAKES_FLOAT64.contains(&name) && self.value(receiver) == Value::NumpyGenerator => {
                keyword(call, "dtype").map_or(Value::Array64, |dtype| self.array_of(dtype))
            }
            _ => Value::Unknown,
        }
    }

    fn array_of(&self, dtype: &Expr) -> Value {
        match string(dtype).or_else(|| last_name(dtype)) {
            Some("float" | "float64" | "double") => Value::Array64,
            Some("uint8" | "int" | "int32" | "int64") => Value::Integers,
            _ => Value::NarrowArray,
        }
    }

    fn is_float64(&self, dtype: &Expr) -> bool {
        matches!(string(dtype).or_else(|| last_name(dtype)), Some("float64" | "double"))
            || self.is_wide_type(dtype)
    }

    /// Python's `float`, which torch takes for float64, or a variable that holds that type.
    pub fn is_wide_type(&self, dtype: &Expr) -> bool {
        dtype.as_name_expr().is_some_and(|name| match self.names.get(&name.id) {
            Some(bound) => {
                bound.meaning == Meaning::Value(Value::WideType) && bound.is_certain_in(self.block)
            }
            None => name.id == "float",
        })
    }
}

/// `join(folder, name)` or `folder / name`.
fn is_joined_path(expr: &Expr) -> bool {
    expr.as_bin_op_expr().is_some_and(|path| path.op.is_div())
        || expr.as_call_expr().is_some_and(|path| last_name(&path.func) == Some("join"))
}

fn holds_float(expr: &Expr) -> bool {
    match expr {
        Expr::NumberLiteral(literal) => matches!(literal.value, Number::Float(_)),
        _ => elements(expr).is_some_and(|elements| elements.iter().any(holds_float)),
    }
}
