//! `journalctl -o json` writes a message that holds colours as an array of its bytes.

use std::ops::Range;

use memchr::{memchr2, memmem, memrchr2};

const KEY: &[u8] = b"\"MESSAGE\"";

pub fn is_journal(start: &[u8]) -> bool {
    memmem::find(start, KEY).is_some()
}

/// Puts each such message's text in the place of its array, which is always longer. The rest
/// is filled with the array's line breaks and with zeros, so that later lines keep their numbers.
pub fn spell_out(bytes: &mut [u8]) {
    let mut done = 0;
    while let Some(key) = memmem::find(&bytes[done..], KEY) {
        let rest = &mut bytes[done..];
        let Some(array) = array_at(rest, key + KEY.len()) else {
            done += key + KEY.len();
            continue;
        };
        // The record's other fields go too, or they would come between the lines of a traceback.
        let start = memrchr2(b'\n', b'{', &rest[..key]).map_or(key, |at| at + 1);
        let end = memchr2(b'\n', b'}', &rest[array.end..]).map_or(rest.len(), |at| array.end + at);
        let numbers = rest[array.clone()].split(|byte| *byte == b',');
        let text = numbers.filter_map(|digits| str::from_utf8(digits).ok()?.trim().parse().ok());
        // A carriage return parts the message's lines, and does not count as a line of the file.
        let text = text.map(|byte| if byte == b'\n' { b'\r' } else { byte });
        let breaks = rest[array].iter().copied().filter(|byte| *byte == b'\n');
        let mut spelt: Vec<u8> =
            [b'\r'].into_iter().chain(text).chain([b'\r']).chain(breaks).collect();
        spelt.resize(end - start, 0);
        rest[start..end].copy_from_slice(&spelt);
        done += end;
    }
}

/// Where the numbers are, if the value after the key that ends here is an array.
fn array_at(bytes: &[u8], key_end: usize) -> Option<Range<usize>> {
    let open = key_end + bytes[key_end..].iter().position(|byte| !b": ".contains(byte))?;
    let is_in_array = |byte: &&u8| byte.is_ascii_digit() || b", \t\r\n".contains(byte);
    let len = bytes[open..].strip_prefix(b"[")?.iter().take_while(is_in_array).count();
    Some(open + 1..open + 1 + len)
}
