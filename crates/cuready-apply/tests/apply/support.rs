//! Environments, wheels, and a picture of a tree to compare.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use cuready_apply::{Environment, Interrupted, Interruption};
use cuready_finding::{Action, Install, Installer, Requirement};
use cuready_fixtures::{write_tree, zip};
use rustix::fs::{FlockOperation, flock};
use tempfile::TempDir;

/// Too large to be copied into a backup.
pub const LARGE: usize = (1 << 20) + 1;
pub const SITE: &str = "lib/python3.12/site-packages";

/// A temporary folder with an environment in `env`.
pub struct Sandbox {
    pub root: PathBuf,
    pub prefix: PathBuf,
    pub site: PathBuf,
    _folder: TempDir,
}

impl Sandbox {
    pub fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let prefix = root.join("env");
        Self { site: prefix.join(SITE), prefix, root, _folder: folder }
    }

    /// The files of a small environment, which has no Python.
    pub fn fake() -> Self {
        let sandbox = Self::empty();
        write_tree(&sandbox.prefix, [("pyvenv.cfg", "home = /usr/bin\n"), ("bin/tool", "old")]);
        let record = "old/__init__.py,,\nold/large.so,,\n../../../bin/tool,,\n";
        write_tree(
            &sandbox.site,
            [("old/__init__.py", "edited"), ("old-1.dist-info/RECORD", record), ("easy.pth", "a")],
        );
        fs::write(sandbox.site.join("old/large.so"), vec![1; LARGE]).unwrap();
        symlink("large.so", sandbox.site.join("old/link.so")).unwrap();
        symlink("lib", sandbox.prefix.join("lib64")).unwrap();
        set_mode(&sandbox.prefix.join("bin/tool"), 0o750);
        set_mode(&sandbox.site.join("old"), 0o710);
        sandbox
    }

    /// A real environment, and the folder `wheels` beside it.
    pub fn venv(installer: Installer) -> Self {
        // Installing pip takes seconds, so it is done once and kept between runs.
        static WITH_PIP: LazyLock<PathBuf> = LazyLock::new(|| {
            let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("venv-with-pip");
            if !kept.join("bin/pip").exists() || !kept.join("bin/python").exists() {
                succeed(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&kept));
            }
            kept
        });
        let mut sandbox = Self::empty();
        if installer == Installer::Pip {
            succeed(Command::new("cp").arg("-a").arg(&*WITH_PIP).arg(&sandbox.prefix));
        } else {
            let options = ["-m", "venv", "--without-pip"];
            succeed(Command::new("python3").args(options).arg(&sandbox.prefix));
            symlink(uv().unwrap(), sandbox.prefix.join("bin/uv")).unwrap();
        }
        let version = fs::read_dir(sandbox.prefix.join("lib")).unwrap().next().unwrap().unwrap();
        sandbox.site = version.path().join("site-packages");
        for (name, version) in [("demo", "1"), ("demo", "2"), ("rival", "1")] {
            let path = format!("wheels/{name}-{version}-py3-none-any.whl");
            write_tree(&sandbox.root, [(path, wheel(name, version))]);
        }
        sandbox
    }

    pub fn environment(&self) -> Environment {
        Environment::of(&self.prefix.join("bin/python")).unwrap()
    }

    /// Waits until every process that was killed has let go of the lock.
    pub fn left_behind(&self) -> Option<Interrupted> {
        if let Ok(lock) = fs::File::open(self.prefix.join(".cuready-undo/lock")) {
            flock(&lock, FlockOperation::LockExclusive).unwrap();
            flock(&lock, FlockOperation::Unlock).unwrap();
        }
        self.environment().interrupted().unwrap().map(|found| match found {
            Interruption::LeftBehind(interrupted) => interrupted,
            Interruption::InProgress => panic!("the environment is still locked"),
        })
    }

    /// What `demo.NAME` is to the environment's Python.
    pub fn imported(&self) -> String {
        let mut python = Command::new(self.prefix.join("bin/python"));
        succeed(python.args(["-IB", "-c", "import demo; print(demo.NAME, end='')"]))
    }
}

/// Every wheel has the module `demo`, a script, and data outside `site-packages`.
fn wheel(name: &str, version: &str) -> Vec<u8> {
    let (info, data) = (format!("{name}-{version}.dist-info"), format!("{name}-{version}.data"));
    let id = format!("{name} {version}");
    let mut files = vec![
        ("demo/__init__.py".to_owned(), format!("NAME = '{id}'\n")),
        ("demo/large.so".to_owned(), id.repeat(LARGE / 4)),
        (format!("demo/only_{name}_{version}.py"), String::new()),
        (format!("{data}/data/share/demo/notes"), id.clone()),
        (format!("{data}/data/{name}{version}/notes"), id.clone()),
        (format!("{data}/headers/demo.h"), id.clone()),
        (format!("{info}/entry_points.txt"), "[console_scripts]\ndemo = demo:main\n".to_owned()),
        (
            format!("{info}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"),
        ),
        (
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned(),
        ),
    ];
    let record: String = files.iter().map(|(path, _)| format!("{path},,\n")).collect();
    files.push((format!("{info}/RECORD"), format!("{record}{info}/RECORD,,\n")));
    zip(&files.iter().map(|(path, text)| (&**path, text.as_bytes())).collect::<Vec<_>>(), true)
}

/// Installs `NAME==VERSION` from the folder `wheels` in the working folder.
pub fn install(installer: Installer, name: &str, version: &str) -> Action {
    let install = Install::new(installer, [Requirement::exactly(name, version)]);
    Action::Install(Install { links: Some("wheels".to_owned()), ..install })
}

/// Does to a [`Sandbox::fake`] each kind of thing that an installer does.
pub fn upgrade_by_hand(prefix: &Path) {
    let site = prefix.join(SITE);
    fs::rename(site.join("old"), site.join("~ld")).unwrap();
    fs::remove_dir_all(site.join("old-1.dist-info")).unwrap();
    fs::remove_file(prefix.join("bin/tool")).unwrap();
    write_tree(prefix, [("bin/tool", "new"), ("share/new/notes", "new")]);
    let record = "old,,\n../../../bin/tool,,\n../../../share/new/notes,,\n";
    write_tree(
        &site,
        [("easy.pth", "in place"), ("old", "a file"), ("new.dist-info/RECORD", record)],
    );
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn on_path(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    env::split_paths(&path).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Written so that the test harness does not hide it.
pub fn skip(reason: &str) {
    let _ = writeln!(std::io::stderr(), "SKIPPED: {reason}");
}

pub fn uv() -> Option<PathBuf> {
    let uv = env::var_os("CUREADY_UV").map(PathBuf::from).or_else(|| on_path("uv"));
    if uv.is_none() {
        skip("uv is not on PATH, and CUREADY_UV is not set");
    }
    uv
}

pub fn has_strace() -> bool {
    let traced = Command::new("strace").args(["-o/dev/null", "true"]).output();
    let works = traced.is_ok_and(|output| output.status.success());
    if !works {
        skip("strace is missing, or may not trace");
    }
    works
}

/// Each path under a folder, with its type, mode, owner, time and content.
#[derive(PartialEq)]
pub struct Tree(BTreeMap<PathBuf, (String, Vec<u8>)>);

impl Tree {
    pub fn of(root: &Path) -> Self {
        let mut tree = BTreeMap::new();
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let found = path.symlink_metadata().unwrap();
                let mut facts = format!("{:o} {}:{}", found.mode(), found.uid(), found.gid());
                let mut content = Vec::new();
                if found.is_dir() {
                    folders.push(path.clone());
                } else if found.is_symlink() {
                    content = fs::read_link(&path).unwrap().as_os_str().as_bytes().to_vec();
                } else {
                    facts += &format!(" {}.{}", found.mtime(), found.mtime_nsec());
                    content = fs::read(&path).unwrap();
                }
                tree.insert(path.strip_prefix(root).unwrap().to_owned(), (facts, content));
            }
        }
        Self(tree)
    }

    pub fn without_set_aside(mut self) -> Self {
        self.0.retain(|path, _| !path.to_string_lossy().contains("cuready-set-aside-"));
        self
    }

    pub fn has_content(&self, text: &str) -> bool {
        self.0.values().any(|(_, content)| content == text.as_bytes())
    }

    pub fn differences(&self, other: &Self) -> Vec<String> {
        let paths = self.0.keys().chain(other.0.keys().filter(|path| !self.0.contains_key(*path)));
        let differing = paths.filter(|path| self.0.get(*path) != other.0.get(*path));
        differing.map(|path| path.display().to_string()).collect()
    }

    #[track_caller]
    pub fn assert_same(&self, other: &Self, when: &str) {
        assert_eq!(self.differences(other), [""; 0], "{when}");
    }
}
