//! A file's text, and positions in it for errors.

use std::fmt::Display;
use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::error::{Error, Result};
use crate::redact::quoted;

/// The lock file of a project with a thousand packages has about 5 MiB.
const LARGEST_FILE_IN_MIB: u64 = 32;
pub const NO_BREAK_SPACE: char = '\u{a0}';

pub struct File {
    /// As the user or the including file gave it.
    pub path: PathBuf,
    pub text: String,
    /// The offset of each `\n`.
    line_ends: Vec<usize>,
}

/// A line of a file.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub file: &'a File,
    pub line: usize,
}

fn text_of(path: &Path) -> std::result::Result<String, String> {
    let kind = fs::metadata(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => "there is no such file".to_owned(),
        _ => error.to_string(),
    })?;
    if kind.is_dir() {
        return Err("it is a folder; name a file in it, such as requirements.txt".into());
    }
    // Even opening a pipe can wait for ever.
    if !kind.is_file() {
        return Err("it is a pipe or a device; save the list in a file, and name that".into());
    }
    let (mut bytes, limit) = (Vec::new(), LARGEST_FILE_IN_MIB << 20);
    fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > limit {
        return Err(format!(
            "it is over {LARGEST_FILE_IN_MIB} MiB, too large for a list of packages"
        ));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.contains('\0') {
        return Err("it is not text in UTF-8, or in UTF-16 with a byte order mark".into());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

impl File {
    pub fn open(path: &Path) -> Result<Self> {
        let text = text_of(path).map_err(|cause| Error::new(path, None, cause))?;
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Ok(Self { path: path.to_owned(), text, line_ends })
    }

    /// Where the file's relative paths start. It is empty for the working folder.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// An error about the whole file.
    pub fn error(&self, cause: impl Display) -> Error {
        Error::new(&self.path, None, cause)
    }

    pub fn line(&self, line: usize) -> Position<'_> {
        Position { file: self, line }
    }

    /// Where a value of a TOML file starts.
    pub fn at<T>(&self, value: &Spanned<T>) -> Position<'_> {
        self.at_offset(value.span().start)
    }

    fn at_offset(&self, offset: usize) -> Position<'_> {
        self.line(self.line_ends.partition_point(|&end| end < offset) + 1)
    }

    pub fn toml<T: DeserializeOwned>(&self) -> Result<T> {
        // The error's own `Display` would quote the line, with any password in it.
        toml::from_str(&self.text).map_err(|error| match error.span() {
            Some(span) => self.at_offset(span.start).error(error.message()),
            None => self.error(error.message()),
        })
    }

    /// Parses a string of a TOML file. `what` is what it should be, such as "a version".
    pub fn parse<T: FromStr>(&self, text: &Spanned<String>, what: &str) -> Result<T> {
        self.at(text).parse(text.get_ref(), what)
    }
}

impl Position<'_> {
    pub fn error(self, cause: impl Display) -> Error {
        let text = self.file.text.lines().nth(self.line.saturating_sub(1)).unwrap_or_default();
        // Text that is copied from a web page has them, and they look like spaces.
        let hint =
            if text.contains(NO_BREAK_SPACE) { "; the line has a no-break space" } else { "" };
        Error::new(&self.file.path, Some(self.line), format!("{cause}{hint}"))
    }

    /// `what` is what the text should be, such as "a version".
    pub fn parse<T: FromStr>(self, text: &str, what: &str) -> Result<T> {
        text.parse().map_err(|_| self.error(format!("{} is not {what}", quoted(text))))
    }

    /// Opens a file that this line names, and blames the line if it cannot be read.
    pub fn open(self, path: &Path) -> Result<File> {
        File::open(path).map_err(|error| self.error(format!("cannot read {error}")))
    }
}
