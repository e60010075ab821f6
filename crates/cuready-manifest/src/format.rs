//! Tells a file's format by its name.

use std::path::Path;

use crate::error::{Error, Result};

/// The formats that are read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    /// pip's `requirements.txt`.
    #[default]
    Requirements,
    /// `pyproject.toml`.
    Pyproject,
    /// `uv.lock`.
    UvLock,
    /// `pylock.toml`, of PEP 751.
    Pylock,
    /// Conda's `environment.yml`.
    CondaEnvironment,
}

fn lower_case_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn stem_and_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or((name, ""))
}

/// For a file of another tool: the command that writes its packages in a format that is read.
fn export_command(name: &str) -> Option<&'static str> {
    Some(match stem_and_extension(name) {
        ("poetry", "lock") => "poetry export -o requirements.txt",
        ("pdm", "lock") => "pdm export -o requirements.txt",
        ("pipfile", "" | "lock") => "pipenv requirements > requirements.txt",
        ("pixi", "lock" | "toml") => "pixi workspace export conda-environment environment.yml",
        (stem, "yml" | "yaml") if stem.ends_with("conda-lock") => "conda-lock render --kind env",
        ("setup", "py" | "cfg") => "uv pip compile setup.py -o requirements.txt",
        _ => return None,
    })
}

impl Format {
    /// Whether the format names exact files, which are in [`Manifest::locked`](crate::Manifest).
    pub fn is_lock(self) -> bool {
        matches!(self, Self::UvLock | Self::Pylock)
    }

    /// The format of a file that has one of the customary names.
    pub(crate) fn by_name(path: &Path) -> Option<Self> {
        let name = lower_case_name(path);
        let is_in_requirements =
            path.parent().is_some_and(|p| lower_case_name(p) == "requirements");
        Some(match stem_and_extension(&name) {
            (stem, "txt" | "in") if stem.contains("requirements") || is_in_requirements => {
                Self::Requirements
            }
            ("pyproject", "toml") => Self::Pyproject,
            ("uv", "lock") => Self::UvLock,
            (stem, "toml") if stem.starts_with("pylock") => Self::Pylock,
            (stem, "yml" | "yaml") if stem.contains("environment") => Self::CondaEnvironment,
            _ => return None,
        })
    }

    /// The format of a file that the user says is a list of packages.
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let name = lower_case_name(path);
        if let Some(command) = export_command(&name) {
            let cause = "cuready does not read this format; export it, and name the result";
            return Err(Error::new(path, None, format!("{cause}: {command}")));
        }
        Ok(Self::by_name(path).unwrap_or(match stem_and_extension(&name) {
            (_, "toml") => Self::Pyproject,
            (_, "yml" | "yaml") => Self::CondaEnvironment,
            // Not every `.lock`: Rye's `requirements.lock` is in pip's format.
            (stem, "lock") if stem.split(['.', '-', '_']).any(|word| word == "uv") => Self::UvLock,
            _ => Self::Requirements,
        }))
    }
}
