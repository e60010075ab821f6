//! The folders in which a Python looks for packages.

use std::env;
use std::path::{Path, PathBuf};

use super::files::{entries, read_text, resolve};
use super::interpreter::Interpreter;

/// `PYTHONPATH`, then the interpreter's own folders, then `fallback`. Each exists and is listed once.
/// A portable Python ignores the variable.
pub fn of(python: Option<&Interpreter>, fallback: &[PathBuf]) -> Vec<PathBuf> {
    let is_portable = python.is_some_and(Interpreter::is_portable);
    let listed = env::var_os("PYTHONPATH").filter(|_| !is_portable);
    let mut folders: Vec<_> = listed.iter().flat_map(env::split_paths).collect();
    folders.extend(python.iter().flat_map(|python| python.folders.clone()));
    folders.extend_from_slice(fallback);
    let mut seen = Vec::new();
    folders.retain(|folder| {
        let real = folder.canonicalize().ok().filter(|real| real.is_dir() && !seen.contains(real));
        seen.extend(real.clone());
        real.is_some()
    });
    folders
}

/// The folders, each followed by those that its `.pth` files add to Python's search path.
pub fn with_added_folders(folders: &[PathBuf]) -> Vec<PathBuf> {
    let with_added = |folder: &PathBuf| {
        let mut files = entries(folder);
        files.retain(|file| file.extension().is_some_and(|ending| ending == "pth"));
        let added = files.into_iter().flat_map(|file| folders_in_pth(&file));
        [folder.clone()].into_iter().chain(added)
    };
    folders.iter().flat_map(with_added).collect()
}

/// The paths that a `.pth` file adds, whether or not they exist. Its other lines are code.
pub fn folders_in_pth(file: &Path) -> Vec<PathBuf> {
    let text = read_text(file).unwrap_or_default();
    let is_path = |line: &&str| {
        !line.is_empty()
            && !["#", "import ", "import\t"].iter().any(|start| line.starts_with(start))
    };
    let lines = text.lines().map(str::trim_end).filter(is_path);
    lines.map(|line| resolve(file.parent().unwrap_or(file), line)).collect()
}
