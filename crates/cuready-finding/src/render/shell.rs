//! The syntax of each shell.

use crate::{EnvChange, Shell};

/// Text as one word of a POSIX shell's command.
pub fn quoted(text: &str) -> String {
    // Only NUL cannot be quoted, and no path or variable holds one.
    shlex::try_quote(&text.replace('\0', "")).map(Into::into).unwrap_or_default()
}

/// Text as a PowerShell string, in which curly single quotes count as quotes too.
pub(super) fn powershell_string(text: &str) -> String {
    let is_quote = |c: char| matches!(c, '\'' | '\u{2018}'..='\u{201b}');
    let doubled = text.chars().flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(is_quote(c))));
    format!("'{}'", doubled.collect::<String>())
}

/// A path of Windows, or a list of them, as its users write it. Any other text stays as it is.
pub(super) fn with_backslashes(text: &str) -> String {
    match text.as_bytes() {
        [drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => text.replace('/', "\\"),
        [b'/', b'/', ..] => text.replace('/', "\\"),
        _ => text.to_owned(),
    }
}

/// Whether no shell gives any of its characters a meaning.
fn is_plain(text: &str) -> bool {
    text.bytes().all(|c| c.is_ascii_alphanumeric() || b"=+.-_:/".contains(&c))
}

impl Shell {
    /// Text as one argument of a command. `torch==2.9.1+cu126` needs no quotes, and reads better without.
    pub(super) fn word(self, text: &str) -> String {
        let text = &if self == Self::PowerShell { with_backslashes(text) } else { text.to_owned() };
        match self {
            // zsh expands a word that starts with `=`.
            _ if is_plain(text) && !text.is_empty() && !text.starts_with('=') => text.to_owned(),
            Self::Posix => quoted(text),
            // Without quotes, a path works in cmd too.
            Self::PowerShell if text.contains('\\') && text.split('\\').all(is_plain) => {
                text.to_owned()
            }
            Self::PowerShell => powershell_string(text),
        }
    }

    /// A path as the first word of a command. PowerShell would only print one that is in quotes.
    pub(super) fn program(self, path: &str) -> String {
        match self.word(path) {
            word if self == Self::PowerShell && word.starts_with('\'') => format!("& {word}"),
            word => word,
        }
    }

    /// Has the loader search these folders below `site-packages`. They come from the catalogue, and need no quotes.
    pub(super) fn prepend_package_folders(self, folders: &[String]) -> String {
        const SITE: &str = "python -c \"import sysconfig; print(sysconfig.get_path('platlib'))\"";
        let list = |separator| {
            folders
                .iter()
                .map(|folder| format!("$site/{folder}"))
                .collect::<Vec<_>>()
                .join(separator)
        };
        match self {
            Self::Posix => format!(
                "site=$({SITE}) && export LD_LIBRARY_PATH=\"{}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\"",
                list(":")
            ),
            Self::PowerShell => format!("$site = {SITE}; $env:PATH = \"{};$env:PATH\"", list(";")),
        }
    }

    pub(super) fn words(self, words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        words.into_iter().map(|word| self.word(word.as_ref())).collect::<Vec<_>>().join(" ")
    }

    /// Runs `second` if `first` succeeds. PowerShell 5.1 has no `&&`.
    pub(crate) fn and_then(self, first: &str, second: &str) -> String {
        match self {
            Self::Posix => format!("{first} && {second}"),
            Self::PowerShell => format!("{first}; if ($?) {{ {second} }}"),
        }
    }

    /// Runs a command with one more environment variable.
    pub(super) fn with_variable(self, name: &str, value: &str, command: &str) -> String {
        match self {
            // The quotes let the user make a list of it, as in "8.0;9.0".
            Self::Posix if is_plain(value) => format!("{name}=\"{value}\" {command}"),
            Self::Posix => format!("{name}={} {command}", quoted(value)),
            Self::PowerShell => format!("$env:{name} = {}; {command}", powershell_string(value)),
        }
    }

    /// The expression for an environment variable's value.
    pub(super) fn value_of(self, name: &str) -> String {
        match self {
            Self::Posix => format!("${name}"),
            Self::PowerShell => format!("$env:{name}"),
        }
    }

    pub(super) fn set_env(self, name: &str, change: &EnvChange) -> String {
        match self {
            Self::Posix => match change {
                EnvChange::Set(value) => format!("export {name}={}", quoted(value)),
                EnvChange::CopyOf(other) => format!("export {name}=\"${other}\""),
                EnvChange::EmptyFolder => format!("export {name}=\"$(mktemp -d)\""),
                EnvChange::Unset => format!("unset {name}"),
                // The colon is left out if the list is empty: an empty entry means the working folder.
                EnvChange::Prepend(folder) => {
                    format!("export {name}={}\"${{{name}:+:${name}}}\"", quoted(folder))
                }
                EnvChange::Append(words) => format!("export {name}=\"${name} \"{}", quoted(words)),
            },
            Self::PowerShell => match change {
                EnvChange::Set(value) => {
                    format!("$env:{name} = {}", powershell_string(&with_backslashes(value)))
                }
                EnvChange::CopyOf(other) => format!("$env:{name} = $env:{other}"),
                EnvChange::EmptyFolder => {
                    format!("$env:{name} = mkdir (Join-Path $env:TEMP (New-Guid))")
                }
                EnvChange::Unset => format!("$env:{name} = $null"),
                EnvChange::Prepend(folder) => {
                    format!(
                        "$env:{name} = {} + $env:{name}",
                        powershell_string(&format!("{};", with_backslashes(folder)))
                    )
                }
                EnvChange::Append(words) => {
                    format!("$env:{name} += {}", powershell_string(&format!(" {words}")))
                }
            },
        }
    }
}
