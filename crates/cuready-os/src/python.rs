//! Where things are in a Python environment, whose own folder is called its prefix.

use std::fs;
use std::path::{Path, PathBuf};

/// The folder of an environment's commands.
pub const SCRIPTS: &str = if cfg!(windows) { "Scripts" } else { "bin" };

/// Where a virtual environment keeps its interpreter, and where a whole installation does.
const INTERPRETERS: &[&str] = match cfg!(windows) {
    true => &["Scripts\\python.exe", "python.exe"],
    false => &["bin/python", "bin/python3", "python", "python3"],
};

/// The interpreter of an environment.
pub fn interpreter(prefix: &Path) -> Option<PathBuf> {
    INTERPRETERS.iter().map(|name| prefix.join(name)).find(|path| path.is_file())
}

/// The prefix of an interpreter, or of another of its environment's commands.
pub fn prefix_of_program(program: &Path) -> Option<&Path> {
    let folder = program.parent()?;
    if folder.ends_with(SCRIPTS) { folder.parent() } else { Some(folder) }
}

/// The prefix of `lib/python3.12/site-packages`, or on Windows of `Lib\site-packages`.
pub fn prefix_of_site(site: &Path) -> Option<&Path> {
    site.ancestors()
        .nth(if cfg!(windows) { 2 } else { 3 })
        .filter(|_| site.ends_with("site-packages"))
}

/// The `site-packages` folders. One can be listed twice, as `lib64` is often a link to `lib`.
pub fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let parents = match cfg!(windows) {
        true => vec![prefix.join("Lib")],
        false => {
            let lists = ["lib", "lib64"].iter().flat_map(|lib| fs::read_dir(prefix.join(lib)));
            lists.flatten().flatten().map(|version| version.path()).collect()
        }
    };
    let sites = parents.into_iter().map(|parent| parent.join("site-packages"));
    let mut sites: Vec<_> = sites.filter(|site| site.is_dir()).collect();
    sites.sort();
    sites
}

/// A setting in the `pyvenv.cfg` of a virtual environment, such as `home`.
pub fn venv_setting(prefix: &Path, name: &str) -> Option<String> {
    let config = fs::read_to_string(prefix.join("pyvenv.cfg")).ok()?;
    let mut settings = config.lines().filter_map(|line| line.split_once('='));
    Some(settings.find(|(key, _)| key.trim() == name)?.1.trim().to_owned())
}

/// The `python312._pth` of a portable Python for Windows, which lists its whole search path.
pub fn portable_path_file(prefix: &Path) -> Option<PathBuf> {
    if !cfg!(windows) {
        return None;
    }
    let mut paths = fs::read_dir(prefix).ok()?.flatten().map(|entry| entry.path());
    paths.find(|path| path.extension().is_some_and(|ending| ending == "_pth"))
}
