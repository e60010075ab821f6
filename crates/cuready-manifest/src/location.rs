//! URLs and paths, of packages and of indexes.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use crate::error::Result;
use crate::file::Position;
use crate::manifest::SkipReason;
use crate::redact::quoted;

pub const PYPI: &str = "https://pypi.org/simple";
const REPOSITORY_PREFIXES: [&str; 6] = ["git+", "hg+", "svn+", "bzr+", "git://", "git@"];
const ARCHIVE_ENDINGS: [&str; 10] =
    [".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar.zst", ".egg"];

/// What is at the URL or the path of a package.
pub enum Artifact {
    Wheel(Url),
    Skipped(SkipReason),
}

pub fn is_remote(text: &str) -> bool {
    text.contains("://") && !text.starts_with("file:")
}

fn is_repository(text: &str) -> bool {
    REPOSITORY_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
}

fn is_archive(text: &str) -> bool {
    ARCHIVE_ENDINGS.iter().any(|ending| text.ends_with(ending))
}

/// Whether pip takes this word for a URL or a path, and not for a package's name.
pub fn is_location(word: &str) -> bool {
    word.starts_with('.')
        || word.starts_with("file:")
        || word.contains(['/', '\\'])
        || word.ends_with(".whl")
        || is_archive(word)
}

/// The last part of a URL's path, with `%2B` turned back into `+`.
pub fn file_name(url: &Url) -> String {
    let name = url.path().rsplit('/').next().unwrap_or_default();
    percent_decode_str(name).decode_utf8_lossy().into_owned()
}

/// The path that a path or a `file:` URL stands for. A relative one stays relative.
pub fn local_path(text: &str) -> PathBuf {
    if let Some(rest) = text.strip_prefix("file:") {
        let rest = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
        let path = rest.split('#').next().unwrap_or_default();
        return percent_decode_str(path).decode_utf8_lossy().as_ref().into();
    }
    let in_home = text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| text.into())
}

/// The absolute URL for a URL, or for a path that starts at the file's folder.
pub fn url(text: &str, position: Position) -> Result<Url> {
    if text.trim().is_empty() {
        return Err(position.error("a URL or a path is empty"));
    }
    if let Some(name) = text.split_once("${").and_then(|(_, rest)| rest.split_once('}')) {
        return Err(position.error(format!("the variable {} has no value here", quoted(name.0))));
    }
    if is_remote(text) {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        return url.ok_or_else(|| {
            position.error(format!("{} is not a valid http or https URL", quoted(text)))
        });
    }
    let path = local_path(text);
    let beside_file = position.file.folder().join(&path);
    // pip starts some paths at the working folder, which need not be the file's.
    file_url(if beside_file.exists() || !path.exists() { &beside_file } else { &path })
        .ok_or_else(|| position.error(format!("{} is neither a URL nor a path", quoted(text))))
}

/// The URL of an index. Without a scheme it must be a folder, and is else a mistyped URL.
pub fn index_url(text: &str, position: Position) -> Result<Url> {
    let url = url(text, position)?;
    if url.scheme() == "file" && !url.to_file_path().is_ok_and(|path| path.exists()) {
        let cause = "is neither a URL that starts with https:// nor a folder that exists";
        return Err(position.error(format!("the index {} {cause}", quoted(text))));
    }
    Ok(url)
}

fn file_url(path: &Path) -> Option<Url> {
    // Parsing the URL again takes out each `..`.
    Url::from_file_path(std::path::absolute(path).ok()?).ok()?.as_str().parse().ok()
}

pub fn artifact(text: &str, position: Position) -> Result<Artifact> {
    let path = text.split(['#', '?']).next().unwrap_or_default();
    Ok(Artifact::Skipped(if is_repository(text) {
        SkipReason::Repository
    } else if path.ends_with(".whl") {
        let url = url(text, position)?;
        if url.scheme() != "file" || url.to_file_path().is_ok_and(|path| path.is_file()) {
            return Ok(Artifact::Wheel(url));
        }
        SkipReason::MissingWheel
    } else if is_remote(text) || is_archive(path) {
        SkipReason::SourceArchive
    } else {
        SkipReason::Folder
    }))
}
