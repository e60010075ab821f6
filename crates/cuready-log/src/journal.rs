//! `journalctl -o json` writes a message that holds colours as an array of its bytes.

use memchr::memmem;

const KEY: &[u8] = b"\"MESSAGE\"";

pub fn is_journal(start: &[u8]) -> bool {
    memmem::find(start, KEY).is_some()
}

/// Puts each such message's text in the place of its array, which is always longer. The rest is
/// filled with the array's line breaks and with zeros, so that later lines keep their numbers.
pub fn spell_out(bytes: &mut [u8]) {
    let keys: Vec<_> = memmem::find_iter(bytes, KEY).collect();
    for key in keys {
        let rest = &mut bytes[key + KEY.len()..];
        let Some(open) = rest.iter().position(|byte| !b": ".contains(byte)) else { continue };
        let [b'[', rest @ ..] = &mut rest[open..] else { continue };
        let is_in_array = |byte: &&u8| byte.is_ascii_digit() || b", \t\r\n".contains(byte);
        let len = rest.iter().take_while(is_in_array).count();
        let array = &mut rest[..len];
        let numbers = array.split(|byte| *byte == b',');
        let text = numbers.filter_map(|digits| str::from_utf8(digits).ok()?.trim().parse().ok());
        // A carriage return parts the message's lines, and does not count as a line of the file.
        let text = text.map(|byte| if byte == b'\n' { b'\r' } else { byte });
        let breaks = array.iter().copied().filter(|byte| *byte == b'\n');
        let mut spelt: Vec<u8> =
            [b'\r'].into_iter().chain(text).chain([b'\r']).chain(breaks).collect();
        if spelt.len() <= len {
            spelt.resize(len, 0);
            array.copy_from_slice(&spelt);
        }
    }
}
