//! From a file's bytes to its text.

use std::io::{self, BufReader, Cursor, Read};

use cuready_scan::Codec;
use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::notebook::Outputs;
use crate::unreadable;

/// Enough for the header of a tar archive.
const HEAD_LEN: u64 = 512;
/// Log rotation and a download can each add a layer of compression.
const MAX_LAYERS: usize = 2;
/// As Jupyter, Colab and Kaggle write them.
const NOTEBOOK_STARTS: [&str; 3] =
    [r#"{"cells":["#, r#"{"nbformat""#, r#"{"metadata":{"kernelspec""#];

type Stream<'a> = Box<dyn Read + 'a>;

/// What a file holds under its compression.
pub enum Content<'a> {
    /// In UTF-8, or in an encoding that agrees with it on ASCII.
    Text(Stream<'a>),
    Tar(Stream<'a>),
    Zip(Stream<'a>),
}

/// The first bytes, and the stream with them put back.
fn peek(mut input: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

pub fn content<'a>(input: impl Read + 'a) -> io::Result<Content<'a>> {
    let (mut head, mut input) = peek(Box::new(input))?;
    for _ in 0..MAX_LAYERS {
        let Some(codec) = Codec::recognise(&head) else { break };
        (head, input) = peek(codec.decoder(BufReader::with_capacity(1 << 16, input))?)?;
    }
    if matches!(head[..], [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) {
        return Ok(Content::Zip(input));
    }
    if matches!(head.get(257..265), Some(b"ustar\x0000" | b"ustar  \0")) {
        return Ok(Content::Tar(input));
    }
    if let Some(what) = unreadable::describe(&head) {
        return Err(io::Error::other(format!("not a log, but {what}")));
    }
    let wide = match head[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    };
    if wide.is_some() {
        (head, input) =
            peek(Box::new(DecodeReaderBytesBuilder::new().encoding(wide).build(input)))?;
    }
    head.retain(|byte| byte.is_ascii_graphic());
    let is_notebook =
        NOTEBOOK_STARTS.iter().any(|start| memchr::memmem::find(&head, start.as_bytes()).is_some());
    Ok(Content::Text(if is_notebook { Box::new(Outputs::new(input)) } else { input }))
}
