//! The search for programs on `PATH`.

use std::env;
use std::path::{Path, PathBuf};

/// The endings that a name without one can have on Windows, in the order that shells try them.
const ENDINGS: &[&str] = if cfg!(windows) { &[".exe", ".bat", ".cmd", ""] } else { &[""] };

/// Whether the file is one that can be started.
pub fn is_program(path: &Path) -> bool {
    let has_ending = || path.extension().is_some();
    let is_marked = |file| crate::file::mode(&file) & 0o111 != 0;
    path.metadata().is_ok_and(|file| {
        file.is_file() && if cfg!(windows) { has_ending() } else { is_marked(file) }
    })
}

/// The program of this name in a folder: `uv`, or on Windows `uv.exe`.
pub fn in_folder(folder: &Path, name: &str) -> Option<PathBuf> {
    let mut paths = ENDINGS.iter().map(|ending| folder.join(format!("{name}{ending}")));
    paths.find(|path| is_program(path))
}

/// The folders on `PATH`.
pub fn path_folders() -> Vec<PathBuf> {
    env::var_os("PATH").iter().flat_map(env::split_paths).collect()
}

/// The program that a shell would run for this name.
pub fn on_path(name: &str) -> Option<PathBuf> {
    path_folders().iter().find_map(|folder| in_folder(folder, name))
}

/// The same without the empty and relative entries of `PATH`, which would run a program from
/// whichever folder is being looked at.
pub fn installed(name: &str) -> Option<PathBuf> {
    let folders = path_folders().into_iter().filter(|folder| folder.is_absolute());
    folders.into_iter().find_map(|folder| in_folder(&folder, name))
}
