//! Wheels that the real uv and pip accept, on an index on loopback.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuready_fixtures::{Elf, zip};
use serde_json::json;

use crate::common::has_or_skips;
use crate::mock_index::MockIndex;
use crate::{Run, run, text};

pub struct Pypi {
    pub server: MockIndex,
    /// Stands for PyTorch's indexes.
    pub makers: MockIndex,
    pub uv: PathBuf,
}

fn on_path(program: &str) -> Option<PathBuf> {
    let folders = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
    folders.iter().map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// A wheel's name and bytes from a line such as `kit 1.0 | 60 75 cu12 torch | torch>=2.1, six`. The
/// second part has its GPU targets, the CUDA runtime that it links, and whether it links PyTorch.
pub fn wheel(line: &str) -> (String, Vec<u8>) {
    let mut parts = line.split('|').map(str::trim);
    let (name, version) = parts.next().unwrap().split_once(' ').unwrap();
    let (words, requires) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (links, targets): (Vec<_>, Vec<_>) =
        words.split_whitespace().partition(|word| word.starts_with("cu") || *word == "torch");
    let link = |word: &&str| match word.strip_prefix("cu") {
        Some(major) => format!("libcudart.so.{major}"),
        None => "libc10_cuda.so".to_owned(),
    };
    let links: Vec<_> = links.iter().map(link).collect();
    let library = Elf::new().imports(&links.iter().map(String::as_str).collect::<Vec<_>>());
    let library = library.kernels(&[(120, &targets.join(" "))]).build();

    let stem = name.replace('-', "_");
    // Builds under other names own the same files, as `cupy-cuda12x` and `cupy-cuda13x` do.
    let module = stem.split("_cuda").next().unwrap().trim_end_matches("_gpu");
    let info = format!("{stem}-{version}.dist-info");
    let requires = requires.split(", ").filter(|line| !line.is_empty());
    let requires: String = requires.map(|line| format!("Requires-Dist: {line}\n")).collect();
    let tag = if targets.is_empty() { "py3-none-any" } else { "py3-none-manylinux2014_x86_64" };
    let mut files = vec![
        (format!("{module}/__init__.py"), format!("version = '{version}'\n").into_bytes()),
        (
            format!("{info}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}").into(),
        ),
        (
            format!("{info}/WHEEL"),
            format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n").into(),
        ),
    ];
    files.extend((!targets.is_empty()).then(|| (format!("{module}/kernels.so"), library)));
    let rows = files.iter().map(|(path, bytes)| format!("{path},,{}\n", bytes.len()));
    let record: String = rows.chain([format!("{info}/RECORD,,\n")]).collect();
    files.push((format!("{info}/RECORD"), record.into()));
    let files: Vec<_> = files.iter().map(|(path, bytes)| (&**path, &**bytes)).collect();
    (format!("{stem}-{version}-{tag}.whl"), zip(&files, true))
}

impl Pypi {
    /// An index with these [`wheel`]s. Those with a label such as `+cu126` go to PyTorch's index of
    /// that name. `None`, and the test says that it skips, if there is no uv.
    pub fn with(wheels: &[&str]) -> Option<Self> {
        let uv = std::env::var_os("CUREADY_UV").map(PathBuf::from).or_else(|| on_path("uv"));
        let uv = has_or_skips(uv.is_some(), "uv").then_some(uv?)?;
        let pypi = Self { server: MockIndex::new(), makers: MockIndex::new(), uv };
        wheels.iter().for_each(|line| pypi.publish(line));
        Some(pypi)
    }

    pub fn publish(&self, line: &str) {
        let (file, bytes) = wheel(line);
        let Some((_, rest)) = file.split_once('+') else {
            return self.server.publish(&file, bytes, json!({}));
        };
        self.makers.publish(&file, bytes, json!({}));
        let (name, label) = (line.split(' ').next().unwrap(), rest.split('-').next().unwrap());
        let mut state = self.makers.state();
        let mut files = state.listed[name].clone();
        files.retain(|file| text(&file["filename"]).contains(label));
        let page = json!({"meta": {"api-version": "1.1"}, "name": name, "files": files});
        let page = ("application/vnd.pypi.simple.v1+json", page.to_string().into());
        state.files.insert(format!("/{label}/{name}/"), page);
    }

    pub fn home(&self) -> &Path {
        self.server.home.0.path()
    }

    pub fn put(&self, name: &str, text: &str) {
        cuready_fixtures::write_tree(self.home(), [(name, self.real(text))]);
    }

    /// The text with the servers' addresses in place of `$HOST` and `$MAKERS`.
    fn real(&self, text: &str) -> String {
        text.replace("$HOST", &self.server.host).replace("$MAKERS", &self.makers.host)
    }

    /// The reverse.
    pub fn shown(&self, text: &str) -> String {
        let text = text.replace(&self.server.host, "$HOST").replace(&self.makers.host, "$MAKERS");
        text.replace(self.home().to_str().unwrap(), "$HOME")
    }

    /// Gives a command this index, uv, a Python, and nothing else of the user's.
    pub fn prepare(&self, command: &mut Command) {
        static PYTHON: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| {
            let asked =
                run(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
            asked.stdout.trim().into()
        });
        let folders = [PYTHON.parent().unwrap(), Path::new("/bin")];
        let index = self.real("http://$HOST/simple");
        command.current_dir(self.home()).env_clear().env("HOME", self.home());
        command.env("PATH", std::env::join_paths(folders).unwrap());
        command.env("CUREADY_UV", &self.uv).env("CUREADY_TORCH_INDEX", self.real("http://$MAKERS"));
        command.env("PIP_CONFIG_FILE", "/dev/null").env("PIP_INDEX_URL", index);
        command.env("PIP_DISABLE_PIP_VERSION_CHECK", "1").env("UV_NO_SYSTEM_CONFIG", "1");
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = crate::cuready(self.real(args).split(' '));
        self.prepare(&mut command);
        command
    }

    pub fn run(&self, args: &str) -> Run {
        run(&mut self.command(args))
    }

    /// The install command of a report, with [`Self::shown`] addresses.
    pub fn install(&self, args: &str) -> String {
        let done = self.run(&format!("{args} --json"));
        let install = done.json()["install"].as_str().map(|command| self.shown(command));
        install.unwrap_or_else(|| panic!("{}{}", done.stdout, done.stderr))
    }

    /// Runs a script in which `uv` and `pip` act on the environment `env`, made on first use.
    pub fn shell(&self, script: &str) -> String {
        let start = format!(
            "uv() {{ UV_DEFAULT_INDEX=${{UV_DEFAULT_INDEX-$PIP_INDEX_URL}} '{}' -q \"$@\"; }}\n\
             pip() {{ case \"$*\" in *--index-url*) UV_DEFAULT_INDEX= ;; esac; uv pip \"$@\"; unset UV_DEFAULT_INDEX; }}\n\
             [ -d env ] || uv venv --no-python-downloads env; export VIRTUAL_ENV=$PWD/env\n",
            self.uv.display()
        );
        let mut command = Command::new("/bin/sh");
        self.prepare(command.args(["-ec", &(start + &self.real(script))]));
        let done = run(&mut command);
        assert_eq!(done.status, 0, "{script}: {}{}", done.stdout, done.stderr);
        done.stdout.trim().to_owned()
    }

    /// The packages in `env`, as `name-version`.
    pub fn installed(&self) -> String {
        self.shell("cd env/lib/*/site-packages; echo *.dist-info").replace(".dist-info", "")
    }
}
