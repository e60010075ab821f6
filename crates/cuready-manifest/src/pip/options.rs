//! The options that pip takes in a requirements file.

use crate::error::Result;
use crate::file::Position;
use crate::redact::quoted;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Requirements,
    Constraints,
    Editable,
    IndexUrl,
    ExtraIndexUrl,
    FindLinks,
    TrustedHost,
    NoIndex,
    Pre,
    /// One that does not change which wheels are chosen.
    IgnoredFlag,
    IgnoredWithValue,
}

const OPTIONS: [(&str, Kind); 28] = [
    ("-r", Kind::Requirements),
    ("--requirement", Kind::Requirements),
    ("-c", Kind::Constraints),
    ("--constraint", Kind::Constraints),
    ("-e", Kind::Editable),
    ("--editable", Kind::Editable),
    ("-i", Kind::IndexUrl),
    ("--index-url", Kind::IndexUrl),
    ("--pypi-url", Kind::IndexUrl),
    ("--extra-index-url", Kind::ExtraIndexUrl),
    ("-f", Kind::FindLinks),
    ("--find-links", Kind::FindLinks),
    ("--trusted-host", Kind::TrustedHost),
    ("--no-index", Kind::NoIndex),
    ("--pre", Kind::Pre),
    ("--prefer-binary", Kind::IgnoredFlag),
    ("--require-hashes", Kind::IgnoredFlag),
    ("--no-require-hashes", Kind::IgnoredFlag),
    ("--hash", Kind::IgnoredWithValue),
    ("--no-binary", Kind::IgnoredWithValue),
    ("--only-binary", Kind::IgnoredWithValue),
    ("--all-releases", Kind::IgnoredWithValue),
    ("--only-final", Kind::IgnoredWithValue),
    ("--use-feature", Kind::IgnoredWithValue),
    ("-C", Kind::IgnoredWithValue),
    ("--config-settings", Kind::IgnoredWithValue),
    ("--global-option", Kind::IgnoredWithValue),
    ("--install-option", Kind::IgnoredWithValue),
];

/// pip takes any start of a long option that no other shares, such as `--extra-index`.
fn kind_of(name: &str) -> Option<Kind> {
    let exact = OPTIONS.iter().find(|(option, _)| *option == name);
    let mut longer = OPTIONS.iter().filter(|(option, _)| option.starts_with(name));
    exact.or_else(|| longer.next().filter(|_| longer.next().is_none())).map(|(_, kind)| *kind)
}

/// Each option with its value, which is empty for a flag. Like pip, it ignores other words.
pub fn parse(text: &str, position: Position) -> Result<Vec<(Kind, String)>> {
    let words =
        shlex::split(text).ok_or_else(|| position.error("a quotation mark is not closed"))?;
    let (mut words, mut options) = (words.into_iter(), Vec::new());
    while let Some(word) = words.find(|word| word.starts_with('-')) {
        let (name, attached) = match word.starts_with("--") {
            true => word.split_once('=').unwrap_or((&word, "")),
            false => word.split_at_checked(2).unwrap_or((&word, "")),
        };
        let kind = kind_of(name).ok_or_else(|| {
            position.error(format!("pip has no option {} for a requirements file", quoted(name)))
        })?;
        let value = match kind {
            Kind::NoIndex | Kind::Pre | Kind::IgnoredFlag => String::new(),
            _ if !attached.is_empty() => attached.to_owned(),
            _ => words.next().ok_or_else(|| position.error(format!("`{name}` needs a value")))?,
        };
        options.push((kind, value));
    }
    Ok(options)
}
