//! Where the active Python environment keeps its packages.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

const INTERPRETER_DEADLINE: Duration = Duration::from_secs(10);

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
    let mut child = Command::new(python)
        .args(["-B", "-c", code])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let mut stdout = child.stdout.take()?;
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut output = Vec::new();
        let _ = sender.send(stdout.read_to_end(&mut output).map(|_| output));
    });
    let output = receiver.recv_timeout(INTERPRETER_DEADLINE);
    let _ = child.kill();
    let _ = child.wait();
    Some(String::from_utf8_lossy(&output.ok()?.ok()?).into_owned()).filter(|text| !text.is_empty())
}
