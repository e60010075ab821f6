//! Input that is not text. Finding no failure in it proves nothing, so it must be reported.

use cuready_scan::Codec;
use memchr::memmem;

use crate::blocks::{Block, count};

/// Forms that can hold a log: how each starts, what it is, and a command that prints its text.
const PACKED: [(&[u8], &str, &str); 8] = [
    (b"7z\xbc\xaf\x27\x1c", "a 7z archive", "7z x -so FILE"),
    (b"Rar!\x1a\x07", "a RAR archive", "unrar p FILE"),
    (b"\x5d\0\0", "LZMA data", "xz -dc FILE"),
    (b"LZIP\x01", "lzip data", "lzip -dc FILE"),
    (b"\x04\x22\x4d\x18", "LZ4 data", "lz4 -dc FILE"),
    (b"\x1f\x9d", "the output of compress", "gzip -dc FILE"),
    (b"%PDF-", "a PDF document", "pdftotext FILE -"),
    (b"LPKSHHRH", "a journal of systemd", "journalctl --all --file FILE"),
];
/// ELF, Windows, `ar` and fatbin. Libraries hold the text of every error, so they would match all.
const PROGRAMS: [&[u8]; 4] = [b"\x7fELF", b"MZ\x90\0", b"!<arch>\n", b"\x50\xed\x55\xba"];
const PICTURES: [&[u8]; 4] = [b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"];

/// How many bytes are judged together.
const WINDOW: usize = 256;
/// After the first block, only one window in so many bytes is judged.
const STRIDE: usize = 16 << 10;
/// What `cat a.log b.log.gz` leaves. A small gzip file does not fill a window.
const APPENDED_GZIP: &[u8] = b"\n\x1f\x8b\x08";

/// What a file with this start is and how to get a log out of it, if it is known not to be one.
pub fn describe(head: &[u8]) -> Option<String> {
    if let Some((_, what, command)) = PACKED.iter().find(|(magic, ..)| head.starts_with(magic)) {
        return Some(format!("{what}; pipe `{command}` into cuready"));
    }
    let starts = |magics: &[&[u8]]| magics.iter().any(|magic| head.starts_with(magic));
    let what = if starts(&PROGRAMS) {
        "a program or a library, which is for `cuready scan`"
    } else if starts(&PICTURES) {
        "a picture; paste its text instead"
    } else if starts(&[b"version https://git-lfs"]) {
        "a pointer to a file in Git LFS; run `git lfs pull`"
    } else if Codec::recognise(head).is_some() {
        "data that is compressed many times over; unpack it first"
    } else if is_base64(head) {
        "Base64; pipe `base64 -d FILE` into cuready"
    } else {
        return None;
    };
    Some(what.to_owned())
}

/// Mixed case tells it from a list of checksums, and the width from a list of words.
fn is_base64(head: &[u8]) -> bool {
    let width = head.iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
    width >= 40
        && head.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(byte))
        && head.iter().any(u8::is_ascii_digit)
        && percent(head, |byte| byte.is_ascii_uppercase()) > 20
        && percent(head, |byte| byte.is_ascii_lowercase()) > 20
}

/// The first line of the block in which there is binary data.
pub fn binary_line(block: &Block) -> Option<u64> {
    let (bytes, is_first) = (&block.bytes[block.own.clone()], block.offset == 0);
    let stride = if is_first { WINDOW } else { STRIDE };
    let mut windows = bytes.chunks(stride).map(|chunk| &chunk[..chunk.len().min(WINDOW)]);
    let appended = is_first.then(|| memmem::find(bytes, APPENDED_GZIP)).flatten();
    let start =
        appended.map(|at| at + 1).or_else(|| Some(windows.position(is_binary)? * stride))?;
    Some(block.line + count(block.end_of_line, &bytes[..start]))
}

fn is_binary(window: &[u8]) -> bool {
    const MIN_LEN: usize = 16;
    // Control characters that no terminal uses make up 7% of compressed data, and half is not ASCII.
    let controls = percent(window, |byte| matches!(byte, 1..=6 | 16..=26 | 28 | 29 | 31));
    // A crash or a rotation leaves runs of zeros in a log. Numbers and wide characters scatter them.
    let runs_of_zeros = || window.windows(2).filter(|pair| pair[0] != 0 && pair[1] == 0).count();
    window.len() >= MIN_LEN
        && (controls >= 20
            || (controls >= 3 && percent(window, |byte| !byte.is_ascii()) >= 20)
            || (window.contains(&0) && runs_of_zeros() > window.len() / 5))
}

fn percent(bytes: &[u8], is_counted: impl Fn(u8) -> bool) -> usize {
    bytes.iter().filter(|byte| is_counted(**byte)).count() * 100 / bytes.len().max(1)
}
