//! Finds the logs that a file or a folder holds, and has `cuready-log` read each one.
//!
//! This is a crate of its own because it opens files and links decompressors that are written in C,
//! which the rules that depend on `cuready-log` must not.

mod archive;
mod folder;

use std::io::{self, BufReader, Read};

use cuready_log::{Depth, Log, peek};
use cuready_scan::Codec;

use crate::archive::{MAX_MEMBERS, Members};
pub use crate::folder::Folder;
use crate::folder::MAX_ENTRIES;

/// Log rotation and a download can each add a layer of compression.
const MAX_LAYERS: usize = 2;
/// How many files of a folder or an archive are read closely. Reading the logs of thousands of ranks
/// in that way would take minutes, and skimming finds every failure that is spelt as programs print it.
const READ_CLOSELY: usize = 64;

type Stream<'a> = Box<dyn Read + 'a>;

/// What a file holds once it is decompressed.
enum Content<'a> {
    Tar(Stream<'a>),
    Zip(Stream<'a>),
    Other(Stream<'a>),
}

/// Why a file or a folder could not be read, or not all of it.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("not a log, but data that is compressed many times over; unpack it first")]
    TooManyLayers,
    #[error("not a log, but an archive inside an archive; unpack it first")]
    NestedArchive,
    #[error("not a log, but a package; use `cuready scan` on it")]
    Package,
    #[error("not a log, but an office document; save it as plain text")]
    Document,
    #[error("the zip archive is too large; unpack it first")]
    ZipTooLarge,
    #[error("the members of the zip archive overlap")]
    OverlappingMembers,
    #[error("only the first {MAX_MEMBERS} files were read; unpack the rest")]
    TooManyMembers,
    #[error("the archive holds no files")]
    EmptyArchive,
    #[error("only the first {MAX_MEMBERS} files were read; name a folder further down")]
    TooManyFiles,
    #[error("only the first {MAX_ENTRIES} files were looked at; name a folder further down")]
    TooManyEntries,
    #[error("the folder holds no log; to have a file read whatever it looks like, name it")]
    NoLogInFolder,
    #[error(transparent)]
    Zip(#[from] zip::result::ZipError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads a file, which may be compressed. A zip or a tar archive gives one log for each file in it.
pub fn read(name: &str, input: impl Read) -> Vec<Log> {
    read_at(Depth::Close, name, input)
}

/// The text of a file that holds one log, with the lines that findings count.
pub fn text<'a>(input: impl Read + 'a) -> Option<impl Read + 'a> {
    match decompress(Box::new(input)).ok()? {
        Content::Other(text) => cuready_log::decoded(text).ok(),
        Content::Tar(_) | Content::Zip(_) => None,
    }
}

/// How closely to read the file at this index of a folder or an archive.
fn depth_at(index: usize) -> Depth {
    if index < READ_CLOSELY { Depth::Close } else { Depth::Skim }
}

fn read_at(depth: Depth, name: &str, input: impl Read) -> Vec<Log> {
    let mut members = Members::of(name);
    let outcome = match decompress(Box::new(input)) {
        Ok(Content::Other(text)) => return vec![Log::read_at(depth, name, text)],
        Ok(Content::Tar(archive)) => members.read_tar(archive),
        Ok(Content::Zip(archive)) => members.read_zip(archive),
        Err(error) => Err(error),
    };
    members.finish(outcome)
}

/// Reads a member of an archive. It may be compressed, but may not be another archive.
fn read_member(depth: Depth, name: &str, input: impl Read) -> Log {
    match decompress(Box::new(input)) {
        Ok(Content::Other(text)) => Log::read_at(depth, name, text),
        Ok(Content::Tar(_) | Content::Zip(_)) => Log::unread(name, Error::NestedArchive),
        Err(error) => Log::unread(name, error),
    }
}

fn decompress(input: Stream) -> Result<Content, Error> {
    let (mut head, mut input) = peek(input)?;
    for _ in 0..MAX_LAYERS {
        let Some(codec) = Codec::recognise(&head) else { break };
        (head, input) = peek(codec.decoder(BufReader::with_capacity(1 << 16, input))?)?;
    }
    match head[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Content::Zip(input)),
        _ if matches!(head.get(257..265), Some(b"ustar\x0000" | b"ustar  \0")) => {
            Ok(Content::Tar(input))
        }
        _ if Codec::recognise(&head).is_some() => Err(Error::TooManyLayers),
        _ => Ok(Content::Other(input)),
    }
}
