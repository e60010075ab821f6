//! The extras that the user chooses with `FILE[extra,extra]`.

use std::path::Path;

use pep508_rs::ExtraName;

use crate::error::{Error, Result};
use crate::redact::quoted;

/// The file, and what is between the brackets after it.
pub fn split(path: &Path) -> (&Path, &str) {
    let parts = path.to_str().and_then(|text| text.strip_suffix(']')?.rsplit_once('['));
    parts.map_or((path, ""), |(file, extras)| (Path::new(file), extras))
}

pub fn parse(list: &str, path: &Path) -> Result<Vec<ExtraName>> {
    let invalid = |name| Error::new(path, None, format!("{} is not an extra's name", quoted(name)));
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.map(|name| name.parse().map_err(|_| invalid(name))).collect()
}

pub fn check_exist(chosen: &[ExtraName], defined: &[ExtraName], path: &Path) -> Result<()> {
    let Some(unknown) = chosen.iter().find(|extra| !defined.contains(extra)) else { return Ok(()) };
    let names: Vec<_> = defined.iter().map(ExtraName::as_ref).collect();
    let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    Err(Error::new(path, None, format!("there is no extra `{unknown}`; the file defines {names}")))
}

/// The cause of the error for extras that the project declares to conflict.
pub fn conflict(first: &str, second: &str) -> String {
    format!("the project declares that the extras `{first}` and `{second}` conflict; choose one")
}
