//! Where the active Python environment keeps its packages.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use super::files::{entries, read_text, resolve};

const INTERPRETER_DEADLINE: Duration = Duration::from_secs(10);
const MAX_ANSWER: u64 = 1 << 20;

/// `PYTHONPATH`, then the activated environment or else the `python3` on `PATH`.
pub fn active(fallback: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders: Vec<_> = env::var_os("PYTHONPATH").iter().flat_map(env::split_paths).collect();
    let prefix = prefix();
    let own = prefix.as_deref().map(site_packages).unwrap_or_default();
    let asks = own.is_empty() || prefix.as_deref().is_some_and(shares_system_packages);
    folders.extend(own);
    if asks {
        // Wrappers, `.pth` files and distributions' patches all shape the path, so only Python knows it.
        let path = ask_python("import sys; print('\\n'.join(sys.path))").unwrap_or_default();
        folders.extend(path.lines().filter(|line| line.starts_with('/')).map(PathBuf::from));
    }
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

fn prefix() -> Option<PathBuf> {
    let mut prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX"].iter().filter_map(env::var_os);
    prefixes.find(|prefix| !prefix.is_empty()).map(PathBuf::from)
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let versions =
        ["lib", "lib64"].iter().flat_map(|lib| fs::read_dir(prefix.join(lib))).flatten().flatten();
    let mut folders: Vec<_> =
        versions.map(|version| version.path().join("site-packages")).collect();
    folders.retain(|folder| folder.is_dir());
    folders.sort();
    folders
}

fn shares_system_packages(prefix: &Path) -> bool {
    let config = fs::read_to_string(prefix.join("pyvenv.cfg")).unwrap_or_default();
    config.lines().any(|line| line.replace(' ', "") == "include-system-site-packages=true")
}

/// What the active environment's Python prints for this code, which should import only built-in modules.
pub fn ask_python(code: &str) -> Option<String> {
    let own = prefix().map(|prefix| prefix.join("bin/python"));
    own.into_iter()
        .chain(["python3", "python"].map(PathBuf::from))
        .find_map(|python| ask(&python, code))
}

fn ask(python: &Path, code: &str) -> Option<String> {
    // A socket, because unlike a pipe it can be read with a time limit, and without a thread.
    let (ours, theirs) = UnixStream::pair().ok()?;
    ours.set_read_timeout(Some(INTERPRETER_DEADLINE)).ok()?;
    let mut child = Command::new(python)
        .args(["-B", "-c", code])
        .stdin(Stdio::null())
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let mut output = Vec::new();
    let read = ours.take(MAX_ANSWER).read_to_end(&mut output);
    let _ = child.kill();
    let _ = child.wait();
    read.ok()?;
    Some(String::from_utf8_lossy(&output).into_owned()).filter(|text| !text.is_empty())
}
