//! What is kept of a Python file once its syntax tree is gone: which code leads to which.

use ruff_text_size::{TextRange, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Fact, Word};
use super::guards::Opening;
use super::options::Alias;
use crate::choices::Choices;

pub type BlockId = u32;

/// The code that runs on import.
pub const TOP: BlockId = 0;
/// The code under `if __name__ == "__main__"`.
pub const MAIN: BlockId = 1;

/// Whether running one block runs another, on the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    Always,
    /// It depends on an option or on data.
    Optional,
    /// Only if an optional import succeeded.
    IfInstalled,
    /// Never: it is for CUDA, or for another device.
    Skipped,
}

/// A definition, or one arm of a branch.
#[derive(Debug, Clone, Copy, Default)]
pub struct Block {
    /// Its condition or its name, or else the statement that it belongs to.
    pub at: TextSize,
    /// Its links are alternatives, of which exactly one runs.
    pub is_choice: bool,
    /// Inside its definition, it lies behind some condition.
    pub is_conditional: bool,
    /// One of those conditions is a test for CUDA or for an optional package.
    pub is_gated: bool,
    /// It is an arm that the program's own state chooses, and no switch or test of the device.
    pub follows_state: bool,
    /// It is the arm that a flag such as `self.training` leads to.
    pub is_for_training: bool,
    /// It is the arm that is left when all tests have failed.
    pub is_else: bool,
    /// It moves data to the GPU.
    pub moves: bool,
    /// It is a function for moving what it is given to the GPU.
    pub is_mover: bool,
    /// It only returns what another function makes of its parameter.
    pub hands_on: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Link {
    pub from: BlockId,
    pub to: BlockId,
    pub gate: Gate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Import,
    Use,
    /// The run stops unless this import, which was allowed to fail, has worked.
    Demand,
    /// A use that may not happen, as of a name that another arm binds to something else.
    MaybeUse,
    /// One that cannot be followed to a call, such as an entry in a table of models.
    Loose,
    /// What an entry of a table stands for, in the block that runs when that entry is looked up.
    Entry,
    /// A use that loads the module too, as where a word names it.
    Offered,
    /// A use of what this function returns. It counts only if that is a getter.
    Result,
    /// A string that reads like a dotted name. It counts only if the project defines that name.
    Mention,
}

impl Usage {
    pub fn is_import(self) -> bool {
        matches!(self, Self::Import | Self::Demand)
    }
}

/// A use of a name that comes from another module.
#[derive(Debug, Clone, Copy)]
pub struct Reference {
    pub block: BlockId,
    /// An index into [`Outline::paths`].
    pub path: u32,
    pub usage: Usage,
    pub range: TextRange,
}

#[derive(Debug, Clone)]
pub enum Export {
    Definition(BlockId),
    Import(String),
    /// A module that was compiled at run time.
    Compiled,
    Value,
}

#[derive(Debug, Clone)]
pub struct Definition {
    pub name: String,
    pub block: BlockId,
    pub at: TextSize,
    pub end: TextSize,
    /// For a method, its class.
    pub class: Option<BlockId>,
    /// A decorator enters it in a registry, from which it is later fetched by name.
    pub is_registered: bool,
    /// The names that such a decorator gives it.
    pub aliases: Vec<String>,
}

/// Statements that do not run as the file stands.
#[derive(Debug, Clone)]
pub struct Dormant {
    pub range: TextRange,
    /// Those that the tests in front of it read. None, for `if False:` or after a `return`.
    pub constants: Vec<String>,
}

/// What the file's classes take from others.
#[derive(Debug, Default)]
pub struct Lineage {
    /// Each class with a base in the same file.
    pub own_bases: Vec<(BlockId, BlockId)>,
    /// Each class with the place where it names a base from elsewhere.
    pub imported_bases: Vec<(BlockId, TextSize)>,
    /// The classes with no base but torch's `Module`, in order.
    pub plain: Vec<BlockId>,
    /// The methods that a class may take from its base though it has its own, as in `super().forward(x)`.
    pub delegated: Vec<(BlockId, Word)>,
    /// For each method that a class lacks, and stores or calls under a condition: the class, that block and the name.
    pub inherited_calls: Vec<(BlockId, BlockId, Word)>,
    /// Each such call of a method of another object, with its block.
    pub open_calls: Vec<(BlockId, Word)>,
}

/// A registry, and the name of an entry where that is written out.
#[derive(Debug, Clone, Copy)]
pub struct Key {
    pub registry: Word,
    pub name: Option<Word>,
}

/// A place where a word chooses between blocks.
#[derive(Debug, Clone, Default)]
pub struct Offer {
    pub from: BlockId,
    /// The option that is tested, if it is written as `args.model` and `arms` tell of every test.
    pub key: Option<String>,
    /// The words are in lower case. A `*` at either end stands for any text.
    pub arms: Vec<(String, BlockId)>,
    /// The arm for any other word.
    pub otherwise: Option<BlockId>,
}

#[derive(Debug, Clone)]
pub struct Loader {
    pub block: BlockId,
    pub at: TextSize,
    /// The folder that the start of the name confines it to, or nothing.
    pub within: String,
    /// The rest of the name may lead into any folder below that one.
    pub goes_deeper: bool,
    /// The dotted name with a `*` for each blank, if more follows the first of those.
    pub pattern: Option<String>,
    /// The `constants` of `f"{task}.constants"`.
    pub last_word: Option<String>,
    /// The end of the file's path, without `.py`, where that is written out.
    pub module: Option<String>,
    /// It goes through a folder's files on import, and loads all that these let through.
    pub loads_all: Option<Endings>,
}

/// A call of `torch.load` or `torch.jit.load`.
#[derive(Debug, Clone)]
pub struct Load {
    pub block: BlockId,
    pub range: TextRange,
    /// With a `*` for each blank.
    pub path: String,
    /// All of the path is an option's default, so a run may well load another file.
    pub is_default: bool,
    /// The function has just written the file, so only the kinds of object in it will be as they are now.
    pub is_rewritten: bool,
    pub takes_only_weights: bool,
    /// Its `map_location` is a device that may be the GPU.
    pub goes_to_device: bool,
}

/// What a call of `torch.save` writes.
#[derive(Debug, Clone, Copy)]
pub struct Saved {
    /// More than tensors and Python's plain values.
    pub holds_objects: bool,
    /// Nothing in its file has to do with a device or a model.
    pub is_from_host: bool,
}

/// A command that starts a Python script or module.
#[derive(Debug, Clone)]
pub struct Launch {
    pub block: BlockId,
    pub at: TextSize,
    /// The end of its path, without `.py`.
    pub module: String,
}

/// The tests that a loader makes on the end of a file's name.
#[derive(Debug, Clone, Default)]
pub struct Endings {
    pub taken: Vec<String>,
    pub left_out: Vec<String>,
}

impl Endings {
    pub fn let_through(&self, path: &str) -> bool {
        let matches = |endings: &[String]| endings.iter().any(|ending| path.ends_with(ending));
        (self.taken.is_empty() || matches(&self.taken)) && !matches(&self.left_out)
    }
}

#[derive(Debug, Default)]
pub struct Outline {
    pub blocks: Vec<Block>,
    pub links: Vec<Link>,
    /// The skipped blocks that would run if the tests in front of them meant any GPU.
    pub guards: Vec<(BlockId, Opening)>,
    pub facts: Vec<(BlockId, Fact)>,
    pub dormant: Vec<Dormant>,
    /// Where it last sets an environment variable before it imports torch.
    pub sets_environment_at: Option<TextSize>,
    /// CUDA's environment variables that it sets, or asks whether they are set.
    pub variables_set: Vec<Word>,
    /// Its own constants that get a second value, and the attributes in capitals that it assigns.
    pub changed_constants: Vec<Word>,
    /// The modules, by their last word, in which it may change any name.
    pub opened_modules: Vec<Word>,
    /// The keyword arguments that switch something on, as `dcn=True` does.
    pub keywords: Vec<(BlockId, Word)>,
    /// The functions that are handed to TorchScript.
    pub scripted: Vec<BlockId>,
    /// The functions that return what an optional import gave, each with the block for a use of that.
    pub getters: Vec<(BlockId, BlockId)>,
    /// The arms that are skipped for the name of a switch such as `distributed`, with that name.
    pub behind_switches: Vec<(BlockId, String)>,
    pub references: Vec<Reference>,
    /// Dotted names. Leading dots are those of a relative import; `*.x` came from a star import.
    pub paths: Vec<String>,
    pub definitions: Vec<Definition>,
    pub lineage: Lineage,
    pub exports: FxHashMap<String, Export>,
    pub star_imports: Vec<String>,
    /// The methods called, unconditionally, on objects of unknown class.
    pub methods_called: FxHashSet<String>,
    /// The compiled modules that this file builds with nvcc. A leading dot stands for any of the project's packages.
    pub extensions: Vec<String>,
    /// Those of them that it leaves out, or cannot build, where there is no CUDA.
    pub gated_extensions: Vec<String>,
    /// The calls that import a module whose name comes from outside.
    pub loaders: Vec<Loader>,
    /// The folders in patterns such as `models/{}.py`.
    pub loaded_folders: Vec<String>,
    pub launches: Vec<Launch>,
    /// The options that say how many workers its loaders start.
    pub worker_options: Vec<String>,
    pub loads: Vec<Load>,
    /// Each with its path, as for a load.
    pub saves: Vec<(String, Saved)>,
    pub offers: Vec<Offer>,
    /// The blocks that are entered in a registry. The top stands for an entry that cannot be followed.
    pub registered: Vec<(Key, BlockId)>,
    /// The blocks that fetch an entry from one.
    pub fetches: Vec<(Key, BlockId)>,
    /// The defaults of its command-line options.
    pub defaults: Choices,
    pub aliases: Vec<Alias>,
    /// The YAML files that it loads in any case, as written.
    pub fixed_settings: Vec<String>,
    /// The places where an import can be added, first to last.
    pub import_sites: Vec<TextSize>,
    pub traits: Traits,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Traits {
    pub has_main: bool,
    /// Its top level does work, beyond defining things.
    pub does_work: bool,
    pub uses_torch: bool,
    pub imports_numpy: bool,
    /// It asks whether something is CUDA's own `GradScaler`.
    pub tests_for_scaler: bool,
    /// It seeds the generators of all devices.
    pub seeds_torch: bool,
    /// It names the target's device, or asks torch for whichever there is.
    pub selects_target: bool,
    pub starts_workers: bool,
    /// It does so whatever those options say.
    pub insists_on_workers: bool,
    /// A pool is taken to get only what this file defines.
    pub starts_pool: bool,
    /// It finds its own definitions by name, with `globals()` or `eval`.
    pub looks_up_names: bool,
    /// It picks a module by a setting, as in `eval(args.arch).Net()`.
    pub looks_up_modules: bool,
    /// Its extensions leave out their CUDA half where there is no CUDA.
    pub builds_without_cuda: bool,
    /// It builds extensions, and names a `.cu` file or a pattern for them.
    pub names_cuda_source: bool,
    /// It builds an extension whose name is worked out as it runs.
    pub computes_extension_name: bool,
    /// Its defaults are for what a YAML file leaves unsaid.
    pub has_node_defaults: bool,
    /// Where it first imports the helper, outside any function.
    pub imports_helper_at: Option<TextSize>,
    /// The helper, or a trainer such as Lightning's, places something on the target's device.
    pub picks_device: bool,
    /// It calls `torch.jit.script`.
    pub scripts_code: bool,
    pub extends_path: bool,
    /// It lets `torch.load` accept more than weights, for the whole process.
    pub widens_loading: bool,
    /// It casts or tests by a variable that may hold a tensor type.
    pub needs_real_type: bool,
    /// It lets the operators that MPS lacks run on the CPU.
    pub allows_fallback: bool,
    /// It calls `exec`.
    pub runs_text: bool,
    /// It starts a program that is, or may be, Python.
    pub may_start_python: bool,
    /// It imports modules whose names come from outside, as from a configuration file.
    pub loads_by_name: bool,
}

impl Outline {
    /// The method, or else the class or function, that holds this place.
    pub fn definition_around(&self, at: TextSize) -> Option<&Definition> {
        self.definitions.iter().rfind(|it| it.at <= at && at < it.end)
    }

    pub fn result_of(&self, function: BlockId) -> Option<BlockId> {
        self.getters.iter().find(|(getter, _)| *getter == function).map(|(_, used)| *used)
    }

    /// Whether the import that `path` comes from is made only where it works, or only on CUDA.
    pub fn may_lack(&self, path: &str) -> bool {
        let imports = self.references.iter().filter(|it| it.usage == Usage::Import);
        let mut sources = imports.filter(|it| path.starts_with(&self.paths[it.path as usize]));
        sources.any(|it| self.blocks[it.block as usize].is_gated)
    }

    /// The classes and functions that are no methods.
    pub fn outermost(&self) -> impl DoubleEndedIterator<Item = &Definition> + Clone {
        self.definitions.iter().filter(|it| it.class.is_none())
    }
}
