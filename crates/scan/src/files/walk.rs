//! Lists the files worth reading. Ignore files are not obeyed: ignored code still gets imported.

use std::collections::{BTreeSet, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};

use portproof_model::scan::Unread;

use super::{file_name, join, unread};

const DEEPEST_FOLDER: usize = 40;
const MOST_FILES: usize = 100_000;
/// A folder with more entries than this holds data: only its source files are looked at.
const DATA_FOLDER_ENTRIES: usize = 2_000;

#[rustfmt::skip]
const TOOL_FOLDERS: &[&str] = &[
    ".git", ".hg", ".svn", "__pycache__", ".ipynb_checkpoints", ".mypy_cache", ".ruff_cache", ".pytest_cache",
    ".idea", ".vscode", ".github", ".circleci", ".cache", ".eggs", "__MACOSX", "node_modules", ".portproof-kept",
];
const ENVIRONMENT_FOLDERS: &[&str] = &["site-packages", "dist-packages", ".tox", ".nox", ".pixi"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Python,
    Notebook,
    CudaSource,
    NativeSource,
    Binary,
    CMake,
    Shell,
    Container,
    Submodules,
    Requirements,
    /// pyproject.toml, Pipfile or pixi.toml.
    Manifest,
    SetupConfig,
    Lock,
    /// YAML, JSON and other settings, conda environments included.
    Config,
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        let name = file_name(path).to_ascii_lowercase();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let lists_packages = ["requir", "constraints"].iter().any(|word| path.to_lowercase().contains(word));
        Some(match (name.as_str(), extension) {
            // What macOS leaves beside each file on a foreign disk.
            _ if name.starts_with("._") => return None,
            (_, "py" | "pyw") => Self::Python,
            (_, "ipynb") => Self::Notebook,
            (_, "cu" | "cuh" | "ptx") => Self::CudaSource,
            (_, "c" | "cc" | "cpp" | "cxx" | "h" | "hpp" | "hh" | "pyx") => Self::NativeSource,
            (_, "so" | "pyd" | "dll" | "dylib" | "cubin" | "fatbin" | "exe") => Self::Binary,
            _ if name.contains(".so.") => Self::Binary,
            ("cmakelists.txt", _) | (_, "cmake") => Self::CMake,
            ("makefile" | "gnumakefile" | "justfile", _)
            | (
                _,
                "mk" | "sh" | "bash" | "zsh" | "slurm" | "sbatch" | "sb" | "slrm" | "srun" | "pbs" | "sge"
                | "lsf" | "job" | "sub",
            ) => Self::Shell,
            _ if name.contains("dockerfile") || name == "containerfile" || extension == "def" => {
                Self::Container
            }
            (".gitmodules", _) => Self::Submodules,
            (_, "txt" | "in" | "pip") if lists_packages || is_named_like_an_environment(&name) => {
                Self::Requirements
            }
            // ConfigArgParse reads such files.
            (_, "txt") if path.split('/').any(|folder| matches!(folder, "config" | "configs")) => {
                Self::Config
            }
            ("pyproject.toml" | "pipfile" | "pixi.toml", _) => Self::Manifest,
            ("setup.cfg", _) => Self::SetupConfig,
            ("uv.lock" | "poetry.lock" | "pdm.lock" | "pylock.toml", _) => Self::Lock,
            ("cargo.toml", _) => return None,
            (_, "yml" | "yaml" | "json" | "toml" | "ini" | "cfg" | "conf" | "gin") => Self::Config,
            _ => return None,
        })
    }

    pub fn size_limit(self) -> u64 {
        match self {
            Self::Notebook => 64 << 20,
            Self::Lock | Self::Binary => 16 << 20,
            Self::Config => 1 << 20,
            _ => 4 << 20,
        }
    }

    pub fn is_python(self) -> bool {
        matches!(self, Self::Python | Self::Notebook)
    }
}

#[derive(Debug, Clone)]
pub struct Listed {
    pub path: String,
    pub format: Format,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub files: Vec<Listed>,
    /// Pairs of paths that differ only in letter case.
    pub clashes: Vec<(String, String)>,
    pub gaps: Vec<Unread>,
    pub skipped: Vec<Unread>,
}

struct Walk<'a> {
    root: &'a Path,
    listing: Listing,
    waiting: VecDeque<String>,
    /// Links are followed last, so that a file keeps its real name.
    links: VecDeque<String>,
    seen: BTreeSet<PathBuf>,
}

/// `root` is a canonical path.
pub fn list(root: &Path) -> Listing {
    let mut walk = Walk {
        root,
        listing: Listing::default(),
        waiting: VecDeque::from([String::new()]),
        links: VecDeque::new(),
        seen: BTreeSet::new(),
    };
    while walk.listing.files.len() <= MOST_FILES {
        match (walk.waiting.pop_front(), walk.links.is_empty()) {
            (Some(folder), _) => walk.folder(&folder),
            (None, false) => walk.next_link(),
            (None, true) => break,
        }
    }
    let mut listing = walk.listing;
    if listing.files.len() > MOST_FILES {
        listing.files.truncate(MOST_FILES);
        listing.gaps.push(unread(".", "too_many_files", format!("Only {MOST_FILES} files were read.")));
    }
    listing.files.sort_by(|a, b| a.path.cmp(&b.path));
    listing
}

impl Walk<'_> {
    fn folder(&mut self, folder: &str) {
        let place = self.root.join(folder);
        if !self.seen.insert(place.canonicalize().unwrap_or_else(|_| place.clone())) {
            return;
        }
        if folder.matches('/').count() >= DEEPEST_FOLDER {
            let reason = format!("It lies more than {DEEPEST_FOLDER} folders deep.");
            return self.listing.gaps.push(unread(folder, "too_deep", reason));
        }
        let entries = match std::fs::read_dir(&place) {
            Ok(entries) => entries.flatten(),
            Err(error) => {
                let reason = format!("It cannot be read: {error}.");
                return self.listing.gaps.push(unread(folder, "unreadable", reason));
            }
        };
        let mut entries: Vec<_> = entries
            .filter_map(|entry| {
                Some((entry.file_name().to_string_lossy().into_owned(), entry.file_type().ok()?))
            })
            .collect();
        entries.sort_by_cached_key(|(name, _)| (name.to_lowercase(), name.clone()));
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        // People do run `python -m venv .`, so the project's own folder is never skipped.
        if !folder.is_empty() && (has("pyvenv.cfg") || has("conda-meta")) {
            return self.skip_environment(folder);
        }
        if !folder.is_empty() && has("portproof-kit.json") {
            return self.listing.skipped.push(unread(
                folder,
                "generated",
                "It is Portproof's own offline kit.",
            ));
        }
        let clashing = entries.windows(2).find(|pair| pair[0].0.to_lowercase() == pair[1].0.to_lowercase());
        self.listing
            .clashes
            .extend(clashing.map(|pair| (join(folder, &pair[0].0), join(folder, &pair[1].0))));
        let holds_data = entries.len() > DATA_FOLDER_ENTRIES;
        for (name, kind) in entries {
            let path = join(folder, &name);
            if kind.is_symlink() {
                self.links.push_back(path);
            } else if kind.is_dir() {
                self.subfolder(path);
            } else if kind.is_file() {
                self.file(path, holds_data);
            }
        }
    }

    fn subfolder(&mut self, path: String) {
        let name = file_name(&path);
        let is_copy = path.ends_with("build/lib")
            || path.contains("build/lib.")
            || path.contains("wandb/") && name.contains("run-");
        if ENVIRONMENT_FOLDERS.contains(&name) {
            self.skip_environment(&path);
        } else if name == ".hydra" {
            self.listing.skipped.push(unread(&path, "generated", "It records the settings of a past run."));
        } else if is_copy {
            self.listing.skipped.push(unread(&path, "generated", "A tool copied the project's code here."));
        } else if !TOOL_FOLDERS.contains(&name) && !name.ends_with(".egg-info") {
            self.waiting.push_back(path);
        }
    }

    fn skip_environment(&mut self, path: &str) {
        self.listing.skipped.push(unread(path, "virtual_environment", "It holds installed packages."));
    }

    fn file(&mut self, path: String, among_data: bool) {
        // Python imports such a file from outside `__pycache__` if the source is absent.
        let source = path.strip_suffix('c').filter(|it| Format::of(it) == Some(Format::Python));
        if source.is_some_and(|it| file_name(it).matches('.').count() == 1 && !self.root.join(it).exists()) {
            let reason = "It is compiled Python without its source. Ask for the `.py` file.";
            return self.listing.gaps.push(unread(&path, "no_source", reason));
        }
        let format = Format::of(&path).or_else(|| {
            let is_bare = !among_data && !file_name(&path).contains('.');
            is_bare.then(|| sniff(&self.root.join(&path))).flatten()
        });
        if let Some(format) = format.filter(|&format| !(among_data && format == Format::Config)) {
            self.listing.files.push(Listed { path, format });
        }
    }

    fn next_link(&mut self) {
        let Some(path) = self.links.pop_front() else { return };
        match self.root.join(&path).canonicalize() {
            Ok(real) if real.is_file() => self.file(path, false),
            Ok(real) if self.root.starts_with(&real) || real.starts_with(self.root) => {}
            Ok(real) if holds_python(&real) => self.subfolder(path),
            Ok(_) => {
                self.listing.skipped.push(unread(&path, "link", "It links to data outside the project."))
            }
            Err(_) if Format::of(&path).is_some_and(Format::is_python) => {
                self.listing.gaps.push(unread(&path, "unreadable", "It is a link that leads nowhere."));
            }
            Err(_) => self.listing.skipped.push(unread(&path, "link", "It is a link that leads nowhere.")),
        }
    }
}

fn is_named_like_an_environment(name: &str) -> bool {
    let mut words = name.split(['_', '-', '.']);
    name.starts_with("reqs")
        || words.any(|it| matches!(it, "env" | "environment" | "packages" | "dependencies" | "freeze"))
}

fn holds_python(folder: &Path) -> bool {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().take(DATA_FOLDER_ENTRIES);
    entries.map(|entry| entry.path()).any(|path| path.extension().is_some_and(|extension| extension == "py"))
}

/// Scripts and programs often have no extension.
fn sniff(file: &Path) -> Option<Format> {
    let mut head = Vec::new();
    std::fs::File::open(file).ok()?.take(80).read_to_end(&mut head).ok()?;
    if head.starts_with(b"\x7fELF") {
        return Some(Format::Binary);
    }
    let head = String::from_utf8_lossy(&head);
    let interpreter = head.strip_prefix("#!")?.lines().next()?;
    if interpreter.contains("python") {
        Some(Format::Python)
    } else {
        interpreter.contains("sh").then_some(Format::Shell)
    }
}
