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
    /// The `site-packages` of the Python environment that the command was installed into with pip.
    /// A package that the active environment lacks is looked for there.
    pub site: Option<PathBuf>,
}

impl Installation {
    /// `name` is the one that the command was started by.
    pub fn find(name: Option<&OsString>) -> Self {
        // Without /proc there is no current_exe, but that name still works.
        let program = env::current_exe().ok().or(name.map(Into::into)).unwrap_or_default();
        let sites = python::prefix_of_program(&program).map(python::site_packages);
        let site =
            sites.into_iter().flatten().find(|site| site.join("cuready/__init__.py").is_file());
        Self { program, site }
    }

    pub fn prober(&self) -> Prober {
        Prober { program: self.program.clone(), arguments: Vec::new() }
    }

    /// The extra `cuready[uv]` puts uv beside this command, in a folder that need not be on `PATH`.
    pub fn uv(&self) -> Result<Uv, cuready_resolve::Error> {
        Uv::find(self.program.parent().map(Path::to_owned))
    }

    pub fn python(&self) -> Environment {
        Environment::active_or(Vec::from_iter(self.site.clone()))
    }
}
