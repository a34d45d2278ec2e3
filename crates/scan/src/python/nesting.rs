//! Refuses code whose syntax tree would be deep enough to exhaust the stack or the memory.

/// Python's own parser stops here too.
const MOST_BRACKETS: usize = 200;
/// A chain such as `a + a + …` deepens the tree without a bracket. This bounds its length in bytes.
const LONGEST_CHAIN: usize = 20_000;

/// The bytes that do more than lengthen a chain.
const MATTERS: [bool; 256] = {
    let (mut table, marks, mut at) = ([false; 256], b"#\"'\\()[]{},\n\r", 0);
    while at < marks.len() {
        table[marks[at] as usize] = true;
        at += 1;
    }
    table
};

pub fn is_excessive(code: &str) -> bool {
    let bytes = code.as_bytes();
    // The chain's length at each bracket that is still open.
    let mut open: Vec<usize> = Vec::new();
    let (mut chain, mut at) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'#' => at += memchr::memchr2(b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len() - at),
            b'"' | b'\'' => at = string_end(bytes, at - 1),
            b'\\' => at += 1 + usize::from(bytes[at..].starts_with(b"\r\n")),
            b'(' | b'[' | b'{' => open.push(chain),
            b')' | b']' | b'}' => chain = open.pop().unwrap_or(0) + 1,
            b',' => chain = open.last().copied().unwrap_or(0),
            b'\n' | b'\r' if open.is_empty() => chain = 0,
            b'\n' | b'\r' => {}
            _ => {
                // Most bytes are letters and spaces, and a loop without branches gets over them faster.
                at -= 1;
                while let Some(&byte) = bytes.get(at).filter(|&&byte| !MATTERS[usize::from(byte)]) {
                    (chain, at) = (chain + usize::from(byte != b' '), at + 1);
                }
            }
        }
        if open.len() > MOST_BRACKETS || chain > LONGEST_CHAIN {
            return true;
        }
    }
    false
}

fn string_end(bytes: &[u8], start: usize) -> usize {
    let quote = bytes[start];
    let width = if bytes[start..].starts_with(&[quote; 3]) { 3 } else { 1 };
    let mut at = start + width;
    while let Some(skipped) = bytes.get(at..).and_then(|rest| memchr::memchr3(quote, b'\\', b'\n', rest)) {
        at += skipped;
        match bytes[at] {
            b'\\' => at += 2,
            b'\n' if width == 1 => return at,
            _ if bytes[at..].starts_with(&[quote; 3][..width]) => return at + width,
            _ => at += 1,
        }
    }
    bytes.len()
}
