//! Which parts of an environment's folder belong to the installers.
//!
//! The folder can hold much else: `python -m venv .` makes it a project, and conda's base has other
//! environments and a cache in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cuready_os::python::SCRIPTS;

use super::set_aside;
use crate::error::{Error, Result};
use crate::layout::{children, is_conda, name_of, site_packages};
use crate::records::Records;
use crate::store;

/// Where wheels put their files. A project can have its own sources in folders of these names.
const SHARED_FOLDERS: [&str; 6] = match cfg!(windows) {
    true => ["bin", "etc", "Include", "Lib", "Library", "share"],
    false => ["etc", "include", "lib", "lib64", "man", "share"],
};
/// Where conda's packages put theirs besides, with those of the CUDA toolkit.
const CONDA_FOLDERS: &[&str] = &[
    #[cfg(windows)]
    "DLLs",
    #[cfg(windows)]
    "libs",
    "aarch64-conda-linux-gnu",
    "compiler_compat",
    "conda-meta",
    "condabin",
    "libexec",
    "nvvm",
    "sbin",
    "ssl",
    "targets",
    "x86_64-conda-linux-gnu",
];
/// An empty file that uv leaves in each environment that it changes.
pub const UV_LOCK: &str = ".lock";
/// What venv, virtualenv, uv and pipenv put beside the folders.
const VENV_FILES: [&str; 5] = [".gitignore", UV_LOCK, ".project", "CACHEDIR.TAG", "pyvenv.cfg"];

/// Paths relative to the environment.
pub struct Scope {
    /// The files and whole folders that a restore puts back exactly.
    pub roots: BTreeSet<PathBuf>,
    /// The user's files and folders that a wheel's data could overwrite, such as a `README.md`.
    /// They are saved too, but a file in them is put back only if a package has claimed it since.
    pub exposed: Vec<PathBuf>,
}

impl Scope {
    pub fn of(prefix: &Path) -> Result<Self> {
        let records = Records::read(prefix);
        if let Some((folder, target)) = records.escape {
            return Err(Error::LeadsOutside { folder, target });
        }
        let mut top = children(prefix)?;
        top.retain(|path| !is_ours(path));
        let mut exposed: Vec<_> = top.iter().filter(|path| !path.is_dir()).cloned().collect();
        let mut folders = vec![prefix.join(SCRIPTS)];
        folders.extend(site_packages(prefix));
        // Windows finds `include` under `Include` too, but it must be saved by the name that it has.
        let as_named = |name: &str| {
            let own =
                top.iter().find(|path| cfg!(windows) && name_of(path).eq_ignore_ascii_case(name));
            own.map_or_else(|| prefix.join(name), PathBuf::clone)
        };
        let shared = SHARED_FOLDERS.map(as_named);
        if is_conda(prefix) {
            folders.extend(
                shared.into_iter().chain(CONDA_FOLDERS.iter().map(|name| prefix.join(name))),
            );
        } else if holds_a_project(&top, &records) {
            exposed.extend(shared);
        } else {
            folders.extend(shared);
        }

        let mut roots = BTreeSet::new();
        for folder in folders {
            let target = folder.canonicalize().unwrap_or_else(|_| folder.clone());
            match target.strip_prefix(prefix).ok().filter(|root| root.file_name().is_some()) {
                Some(root) => roots.insert(root.to_owned()),
                None => return Err(Error::LeadsOutside { folder, target }),
            };
        }
        if !prefix.join(UV_LOCK).exists() {
            roots.insert(UV_LOCK.into());
        }
        let outermost = roots.iter().filter(|root| !is_inside(root, &roots));
        let mut roots: BTreeSet<_> = outermost.cloned().collect();
        roots.extend(stray_files(prefix, &records, &roots));
        let exposed = exposed.iter().filter_map(|path| path.strip_prefix(prefix).ok());
        Ok(Self { roots, exposed: exposed.map(Path::to_owned).collect() })
    }
}

/// The files that packages have put outside the roots.
pub fn stray_files(prefix: &Path, records: &Records, roots: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let is_stray = |file: &&Path| !roots.contains(*file) && !is_inside(file, roots);
    // A record that names a folder must not make all that is in it the package's.
    let is_folder = |file: &Path| prefix.join(file).symlink_metadata().is_ok_and(|at| at.is_dir());
    let files = records.files().filter(is_stray).filter(|file| !is_folder(file));
    files.filter(|file| !file.ancestors().any(is_ours)).map(Path::to_owned).collect()
}

fn is_inside(path: &Path, roots: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().skip(1).any(|ancestor| roots.contains(ancestor))
}

fn is_ours(path: &Path) -> bool {
    name_of(path) == store::FOLDER || name_of(path).starts_with(set_aside::NAME)
}

/// Whether the folder has anything in it that is not the environment's.
fn holds_a_project(top: &[PathBuf], records: &Records) -> bool {
    let claimed: BTreeSet<_> = records.files().filter_map(|file| file.iter().next()).collect();
    !top.iter().all(|path| {
        let name = name_of(path);
        name == SCRIPTS
            || SHARED_FOLDERS.contains(&name)
            || VENV_FILES.contains(&name)
            || path.file_name().is_some_and(|name| claimed.contains(name))
    })
}
