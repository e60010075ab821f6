//! Small helpers for the files of Python environments.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// What a folder holds, in order. One that cannot be listed holds nothing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listing.map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

pub fn read_text(path: &Path) -> Option<String> {
    let bytes = path.is_file().then(|| fs::read(path).ok())??;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// Joins a recorded path, which reaches scripts through `../../../bin`, without those steps.
pub fn resolve(site: &Path, recorded: &str) -> PathBuf {
    let mut path = site.to_owned();
    for part in Path::new(recorded).components() {
        if part != Component::ParentDir || path.file_name().is_none() || !path.pop() {
            path.push(part);
        }
    }
    path
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether the path is that of a compiled module, such as `name.cpython-311-x86_64-linux-gnu.so`.
pub fn is_extension_module(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "so" || ending == "pyd")
}

/// What `import NAME` can load from a folder, for each of the names: packages and single modules.
pub fn modules_named(folder: &Path, names: &[String]) -> Vec<PathBuf> {
    let as_given =
        names.iter().flat_map(|name| [folder.join(name), folder.join(format!("{name}.py"))]);
    let mut paths: Vec<_> = as_given.filter(|path| path.exists()).collect();
    // Listing a large folder for each of its packages would be slow, and a package hides a module.
    if paths.iter().filter(|path| path.is_dir()).count() < names.len() {
        let is_named =
            |path: &Path| names.iter().any(|name| name_of(path).split('.').next() == Some(name));
        let compiled = entries(folder).into_iter().filter(|path| is_extension_module(path));
        paths.extend(compiled.filter(|path| is_named(path)));
    }
    paths
}
