//! How this copy of the command is installed.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cuready_host::probe::Prober;
use cuready_os::python;
use cuready_resolve::Uv;
use cuready_scan::Environment;

pub struct Installation {
    program: PathBuf,
}

impl Installation {
    /// `name` is the one that the command was started by.
    pub fn find(name: Option<&OsString>) -> Self {
        // Without /proc there is no current_exe, but that name still works.
        Self { program: env::current_exe().ok().or(name.map(Into::into)).unwrap_or_default() }
    }

    /// The `site-packages` of the Python environment that the command was installed into with pip.
    /// A package that the active environment lacks is looked for there.
    pub fn site(&self) -> Option<PathBuf> {
        let sites = python::site_packages(python::prefix_of_program(&self.program)?);
        sites.into_iter().find(|site| site.join("cuready/__init__.py").is_file())
    }

    pub fn prober(&self) -> Prober {
        Prober { program: self.program.clone(), arguments: Vec::new() }
    }

    /// The extra `cuready[uv]` puts uv beside this command, in a folder that need not be on `PATH`.
    pub fn uv(&self) -> Result<Uv, cuready_resolve::Error> {
        Uv::find(self.program.parent().map(Path::to_owned))
    }

    pub fn python(&self) -> Environment {
        Environment::active_or(Vec::from_iter(self.site()))
    }
}
