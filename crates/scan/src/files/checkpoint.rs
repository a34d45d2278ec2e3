//! What a file from `torch.save` holds, read from its pickle's opcodes. Nothing is unpickled, and no tensor is read.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use rustc_hash::FxHashMap;
use zip::ZipArchive;

const LONGEST_PICKLE: u64 = 16 << 20;
/// Longer texts are data, and never the name of a device, module or class.
const LONGEST_NAME: u64 = 200;
const MOST_REFUSED: usize = 20;
/// The first pickle of a file from before torch 1.6 holds this number.
const OLD_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
/// That number, a version and a note on the machine come before the contents.
const OLD_PICKLES: usize = 4;

#[derive(Debug, Clone, Default)]
pub struct Checkpoint {
    /// The first device other than the CPU that a tensor was saved from.
    pub device: Option<String>,
    pub has_float64: bool,
    /// It has the format from before torch 1.6.
    pub is_old: bool,
    /// The first few classes and functions that `torch.load` does not accept with `weights_only`.
    pub refused: Vec<String>,
    /// It holds objects that load tensors in a way of their own.
    pub hides_tensors: bool,
}

/// Nothing, if it is no such file, is damaged or is over a limit. What it reads is taken from `budget`.
pub fn read(path: &Path, budget: &mut u64) -> Option<Checkpoint> {
    let mut file = BufReader::new(File::open(path).ok()?);
    let mut head = [0; 32];
    file.read_exact(&mut head).ok()?;
    file.rewind().ok()?;
    let mut checkpoint = Checkpoint::default();
    if head.starts_with(b"PK\x03\x04") {
        let mut archive = ZipArchive::new(file).ok()?;
        let name = archive.by_index(0).ok()?.name().ok()?.into_owned();
        let folder = name.split('/').next()?;
        let mut add = |entry: &str| {
            let entry = archive.by_name(&format!("{folder}/{entry}")).ok()?;
            Some(checkpoint.add_within(BufReader::new(entry), budget))
        };
        add("data.pkl")??;
        // Only TorchScript has these.
        add("constants.pkl").unwrap_or(Some(()))?;
    } else {
        memchr::memmem::find(&head, OLD_MAGIC)?;
        checkpoint.is_old = true;
        (0..OLD_PICKLES).try_for_each(|_| checkpoint.add_within(&mut file, budget))?;
    }
    Some(checkpoint)
}

impl Checkpoint {
    fn add_within(&mut self, input: impl Read, budget: &mut u64) -> Option<()> {
        let allowed = LONGEST_PICKLE.min(*budget);
        let mut input = input.take(allowed);
        let outcome = self.add(&mut input);
        *budget -= allowed - input.limit();
        outcome
    }

    /// Reads one pickle. Of its stack, only the last two texts matter: a class's name, or a tensor's key and device.
    fn add(&mut self, input: &mut impl Read) -> Option<()> {
        let mut memo: FxHashMap<u64, String> = FxHashMap::default();
        let mut texts = [String::new(), String::new()];
        let (mut is_text_on_top, mut remembered) = (false, 0);
        loop {
            let text = match next(input)? {
                Opcode::Stop => return Some(()),
                Opcode::Frame => continue,
                Opcode::Put(slot) => {
                    memo.extend(is_text_on_top.then(|| (slot.unwrap_or(remembered), texts[1].clone())));
                    remembered += 1;
                    continue;
                }
                Opcode::Get(slot) => memo.get(&slot).cloned(),
                Opcode::Text(text) => Some(text),
                Opcode::Global(names) => {
                    let [module, name] = names.as_ref().unwrap_or(&texts);
                    self.add_global(module, name);
                    None
                }
                Opcode::Storage => {
                    // In the old format, a class's source code is kept outside too.
                    let is_device = texts[1] != "cpu" && !texts[1].contains(' ');
                    self.device = self.device.take().or_else(|| is_device.then(|| texts[1].clone()));
                    None
                }
                Opcode::Other => None,
            };
            is_text_on_top = text.is_some();
            if let Some(text) = text {
                texts[0] = std::mem::replace(&mut texts[1], text);
            }
        }
    }

    fn add_global(&mut self, module: &str, name: &str) {
        self.has_float64 |= module.starts_with("torch") && name.ends_with("DoubleStorage");
        self.hides_tensors |= name == "_load_from_bytes" || name.starts_with("_rebuild_device_tensor");
        if self.refused.len() < MOST_REFUSED && !is_accepted(module, name) {
            self.refused.push(format!("{module}.{name}"));
        }
    }
}

/// After `_get_allowed_globals` in torch's `_weights_only_unpickler.py`. Whole modules count, so that a doubt raises no alarm.
fn is_accepted(module: &str, name: &str) -> bool {
    match module {
        "collections" => matches!(name, "OrderedDict" | "Counter"),
        "builtins" | "__builtin__" => matches!(name, "set" | "bytearray" | "complex"),
        "_codecs" => name == "encode",
        "torch" | "torch._utils" | "torch._tensor" | "torch.storage" | "torch.serialization" => true,
        "torch.nn.parameter" | "torch.cuda" | "torch.sparse" | "torch.cuda.sparse" => true,
        // These are accepted once they have been imported.
        _ => module.starts_with("torch.nested") || module.starts_with("torch.distributed"),
    }
}

enum Opcode {
    Text(String),
    /// With its module and name, unless those are on the stack.
    Global(Option<[String; 2]>),
    /// A tensor's memory, which lies outside the pickle.
    Storage,
    /// Remembers the top of the stack, in this slot or else the next.
    Put(Option<u64>),
    Get(u64),
    Frame,
    Stop,
    Other,
}

/// The opcodes of protocols 2 to 5, as Python's `pickletools` lists them.
fn next(input: &mut impl Read) -> Option<Opcode> {
    let opcode = number(input, 1)? as u8;
    let skipped = match opcode {
        b'.' => return Some(Opcode::Stop),
        b'Q' => return Some(Opcode::Storage),
        b'c' => return Some(Opcode::Global(Some([line(input)?, line(input)?]))),
        0x93 => return Some(Opcode::Global(None)),
        b'q' | b'r' => return Some(Opcode::Put(Some(number(input, if opcode == b'q' { 1 } else { 4 })?))),
        0x94 => return Some(Opcode::Put(None)),
        b'h' | b'j' => return number(input, if opcode == b'h' { 1 } else { 4 }).map(Opcode::Get),
        0x95 => return number(input, 8).map(|_| Opcode::Frame),
        b'U' | 0x8c => return text(input, 1),
        b'T' | b'X' => return text(input, 4),
        0x8d => return text(input, 8),
        b'C' | 0x8a => number(input, 1)?,
        b'B' | 0x8b => number(input, 4)?,
        0x8e | 0x96 => number(input, 8)?,
        b'K' | 0x80 | 0x82 => 1,
        b'M' | 0x83 => 2,
        b'J' | 0x84 => 4,
        b'G' => 8,
        b'(' | b')' | b']' | b'}' | b'0'..=b'2' | b'N' | b'R' | b'a' | b'b' | b'd' | b'e' | b'l' | b'o' => 0,
        b's'..=b'u' | 0x81 | 0x85..=0x89 | 0x8f..=0x92 | 0x97 | 0x98 => 0,
        _ => return None,
    };
    skip(input, skipped).map(|()| Opcode::Other)
}

fn number(input: &mut impl Read, width: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes[..width]).ok()?;
    Some(u64::from_le_bytes(bytes))
}

fn skip(input: &mut impl Read, length: u64) -> Option<()> {
    (length == 0 || std::io::copy(&mut input.take(length), &mut std::io::sink()).ok()? == length)
        .then_some(())
}

fn text(input: &mut impl Read, width: usize) -> Option<Opcode> {
    let length = number(input, width)?;
    let mut bytes = vec![0; length.min(LONGEST_NAME) as usize];
    input.read_exact(&mut bytes).ok()?;
    skip(input, length - bytes.len() as u64)?;
    Some(Opcode::Text(printable(&bytes)))
}

fn line(input: &mut impl Read) -> Option<String> {
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < LONGEST_NAME {
        match number(input, 1)? as u8 {
            b'\n' => return Some(printable(&bytes)),
            byte => bytes.push(byte),
        }
    }
    None
}

/// Findings quote these names.
fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, "?")
}
