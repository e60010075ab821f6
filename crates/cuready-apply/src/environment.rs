//! An environment that cuready may change.

use std::path::{Path, PathBuf};

use cuready_finding::Installer;
use cuready_os::python;

use crate::{Interruption, Refusal, Result, Tool, Transaction, layout};

/// A virtual or conda environment, or an application's portable Python, that the user can write to.
#[derive(Clone, Debug)]
pub struct Environment {
    prefix: PathBuf,
    pub(crate) fallback_uv: Option<PathBuf>,
}

impl Environment {
    /// The environment of an interpreter, or the one in a folder. Python is not started.
    pub fn of(python: &Path) -> Result<Self, Refusal> {
        let prefix = layout::prefix_of(python)
            .ok_or_else(|| Refusal::SystemPython { python: python.to_owned() })?;
        let mut folders =
            vec![prefix.clone(), prefix.join(python::SCRIPTS), prefix.join("conda-meta")];
        folders.extend(python::site_packages(&prefix));
        let is_read_only = |folder: &PathBuf| folder.exists() && !layout::is_writable(folder);
        match folders.into_iter().find(is_read_only) {
            Some(folder) => Err(Refusal::NotWritable { folder }),
            None => Ok(Self { prefix, fallback_uv: None }),
        }
    }

    /// Names a uv to use if there is none in the environment or on `PATH`.
    pub fn with_fallback_uv(self, uv: Option<PathBuf>) -> Self {
        Self { fallback_uv: uv, ..self }
    }

    /// Its folder, with symbolic links resolved.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// Whether conda, mamba, micromamba or pixi made it.
    pub fn is_conda(&self) -> bool {
        layout::is_conda(&self.prefix)
    }

    /// The program that changes its packages.
    ///
    /// [`Installer::Conda`] gives conda, mamba or micromamba. pip and uv stand in for each other
    /// where the preferred one is missing. With no preference, it is uv if uv made the environment.
    pub fn installer(&self, preferred: Option<Installer>) -> Result<Tool> {
        Tool::find(self, preferred)
    }

    /// Saves the environment, and locks it against other cuready processes. If this fails, nothing
    /// has changed.
    pub fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self)
    }

    /// The change that was begun here and has not ended, if there is one. Usually this is one
    /// system call. It also removes a backup that was only half made or half deleted.
    pub fn interrupted(&self) -> Result<Option<Interruption>> {
        Interruption::find(&self.prefix)
    }

    pub(crate) fn python(&self) -> PathBuf {
        let usual = || self.prefix.join(python::SCRIPTS).join("python3");
        python::interpreter(&self.prefix).unwrap_or_else(usual)
    }
}
