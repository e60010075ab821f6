//! A Windows machine under Wine, made of fake DLLs. `README.md` lists the steps that change it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::common::{Run, has_or_skips, run};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");
const SYSTEM: &str = "windows/system32";
const TOOLS: &str = "x86_64-w64-mingw32";
/// Wine would prefer its own copies of these to ours, and would offer to download the last two.
const OVERRIDES: &str = "cfgmgr32,msvcp140,vcruntime140,vcruntime140_1=n;mscoree,mshtml=";

/// All machines share one `System32`, so only one exists at a time.
static TURN: Mutex<()> = Mutex::new(());
static PREFIX: LazyLock<PathBuf> = LazyLock::new(prepare_prefix);
/// The files that have been built, by the steps' words.
static BUILT: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());

fn program() -> Option<PathBuf> {
    std::env::var_os("CUREADY_WINDOWS_BIN").map(PathBuf::from)
}

/// Whether the test can go on. If not, it says that it skips.
pub fn is_available() -> bool {
    has_or_skips(program().is_some(), "CUREADY_WINDOWS_BIN, Wine and MinGW, as in .ci/windows")
}

pub fn succeed(command: &mut Command) {
    let done = run(command);
    assert_eq!(done.status, 0, "{command:?}: {}", done.stderr);
}

fn prepare_prefix() -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("wine");
    fs::create_dir_all(&prefix).unwrap();
    // Wine's services outlive the first program, and would hold its pipes open.
    for words in [&["wineserver", "-p20"][..], &["wineboot"]] {
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .env("WINEPREFIX", &prefix)
            .env("WINEDLLOVERRIDES", "mscoree,mshtml=");
        command
            .env("LANG", "C.UTF-8")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap();
    }
    // A new Windows has no Visual C++ runtime.
    for name in ["msvcp140", "vcruntime140", "vcruntime140_1"] {
        let _ = fs::remove_file(prefix.join(format!("drive_c/{SYSTEM}/{name}.dll")));
    }
    prefix
}

/// Builds a file from C. `options` are those of the steps `dll` and `exe`.
fn build(source: &str, name: &str, options: &str) -> Vec<u8> {
    let key = format!("{source} {name} {options}");
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built.entry(key).or_insert_with(|| compile(source, name, options)).clone()
}

fn compile(source: &str, name: &str, options: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let tool = |name: &str| {
        let mut command = Command::new(format!("{TOOLS}-{name}"));
        command.current_dir(folder.path());
        command
    };
    let mut gcc = tool("gcc");
    gcc.args(["-w", "-s", "-static", &format!("{TESTS}/{source}.c"), "-o", name, "-ladvapi32"]);
    gcc.args((!name.ends_with(".exe")).then_some(["-shared", "-DIS_DLL"]).into_iter().flatten());
    if source.starts_with("cli/") {
        gcc.args(["-include", &format!("{TESTS}/windows/doubles/as_on_linux.h")]);
    }
    let (mut calls, mut patches) = (String::new(), Vec::new());
    for (index, option) in options.split_whitespace().enumerate() {
        let (key, value) = option.split_once('=').unwrap_or((option, ""));
        match key {
            "imports" | "delays" => {
                let (dll, symbol) = value.split_once(':').unwrap_or((value, "work"));
                write(
                    "dll.def",
                    format!("LIBRARY \"{dll}\"\nEXPORTS\nf{index} == {symbol}\n").as_bytes(),
                );
                let kind = if key == "imports" { "-l" } else { "-y" };
                succeed(tool("dlltool").args(["-d", "dll.def", kind, &format!("{index}.a")]));
                gcc.arg(format!("{index}.a"));
                calls += &format!(" each(f{index})");
            }
            "version" => {
                let numbers = value.replace('.', ",");
                write(
                    "version.rc",
                    format!("1 VERSIONINFO\nFILEVERSION {numbers}\nBEGIN\nEND\n").as_bytes(),
                );
                succeed(tool("windres").args(["version.rc", "version.o"]));
                gcc.arg("version.o");
            }
            "kernels" => {
                write("kernels.fatbin", &cuready_fixtures::fatbin(value));
                gcc.arg("-DKERNELS=\"kernels.fatbin\"");
            }
            "prints" => _ = gcc.arg(format!("-DPRINTS=\"{}\"", value.replace('_', " "))),
            // These are offsets from the signature of the headers.
            "linker" => {
                patches.push((26, [14, value.strip_prefix("14.").unwrap().parse().unwrap()]))
            }
            "arm" => patches.push((4, [0x64, 0xaa])),
            "32-bit" => _ = gcc.arg("-Wl,--image-base=0x10000000"),
            _ => panic!("no option is called {key}"),
        }
    }
    succeed(gcc.arg(format!("-DCALLS(each)={calls}")));
    if options.contains("32-bit") {
        succeed(tool("objcopy").args(["-O", "pei-i386", name]));
    }
    let mut bytes = fs::read(folder.path().join(name)).unwrap();
    let headers = usize::from(u16::from_le_bytes([bytes[60], bytes[61]]));
    patches.iter().for_each(|(at, new)| bytes[headers + at..][..2].copy_from_slice(new));
    if options.contains("delays=") {
        list_delayed_imports(&mut bytes, headers);
    }
    bytes
}

/// Unlike Microsoft's linker, this release of GNU's leaves the delayed imports out of the headers.
fn list_delayed_imports(bytes: &mut [u8], headers: usize) {
    let number = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let code = headers + 24 + 240;
    let (address, len, start) = (number(code + 12), number(code + 16), number(code + 20));
    // A descriptor starts with a 1 and four addresses, and ends with three zeros.
    let is_descriptor = |at: &usize| {
        number(*at) == 1
            && (1..5).all(|n| (address..1 << 20).contains(&number(at + 4 * n)))
            && (5..8).all(|n| number(at + 4 * n) == 0)
    };
    let at = (start..start + len - 32).find(is_descriptor).unwrap();
    cuready_fixtures::put(
        bytes,
        headers + 24 + 112 + 13 * 8,
        8,
        (32 << 32 | (at - start + address)) as u64,
    );
}

pub struct Windows {
    variables: BTreeMap<String, String>,
    folder: String,
    /// What to remove at the end, outside the machine's own folder.
    made: Vec<PathBuf>,
    _turn: MutexGuard<'static, ()>,
}

impl Windows {
    /// A healthy machine with one GPU, after these steps, each on a line or before a `;`.
    pub fn after(steps: &str) -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut machine = Self {
            variables: BTreeMap::new(),
            folder: "m".to_owned(),
            made: Vec::new(),
            _turn: turn,
        };
        machine.remove_files();
        fs::create_dir(machine.path("")).unwrap();
        for name in ["bcryptprimitives", "cfgmgr32"] {
            let dll = format!("{name}.dll");
            machine.put(
                &format!("$SYSTEM/{dll}"),
                build(&format!("windows/doubles/{name}"), &dll, ""),
            );
        }
        machine.put("$SYSTEM/nvml.dll", build("cli/doubles/nvml", "nvml.dll", ""));
        machine.step("nvcuda $SYSTEM 32.0.15.8088; env FAKE_NVML_VERSION=580.88; env FAKE_GPUS=89");
        machine.step(
            "env FAKE_DEVICES=2684:0:nvlddmkm; env FAKE_NAME=RTX; env FAKE_NVML_NAME=GeForce",
        );
        machine.step(steps);
        machine
    }

    /// A path in the machine's folder, which Windows knows as `C:\m`.
    pub fn path(&self, name: &str) -> PathBuf {
        let drive = PREFIX.join("drive_c");
        match name.strip_prefix('$') {
            Some(name) => drive.join(
                name.replace("SYSTEM", SYSTEM)
                    .replace("PROGRAMS", "Program Files")
                    .replace('~', " "),
            ),
            None => drive.join("m").join(name.replace('~', " ")),
        }
    }

    pub fn put(&mut self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        self.made.push(path);
    }

    fn remove_files(&mut self) {
        self.made.drain(..).for_each(|path| drop(fs::remove_file(path)));
        for folder in [
            "",
            "$PROGRAMS/NVIDIA GPU Computing Toolkit",
            "$PROGRAMS/NVIDIA",
            "$PROGRAMS/Microsoft Visual Studio",
        ] {
            let _ = fs::remove_dir_all(self.path(folder));
        }
    }

    pub fn step(&mut self, steps: &str) {
        for step in steps.lines().flat_map(|line| line.split("; ")).filter(|step| !step.is_empty())
        {
            let (verb, rest) = step.split_once(' ').unwrap_or((step, ""));
            let (first, tail) = rest.split_once(' ').unwrap_or((rest, ""));
            match verb {
                "nvcuda" => {
                    let driver = build("cli/doubles/libcuda", "nvcuda.dll", &format!("version={tail}"));
                    self.put(&format!("{first}/nvcuda.dll"), driver);
                }
                "dll" | "exe" => {
                    let name = first.rsplit('/').next().unwrap();
                    self.put(first, build("windows/doubles/program", name, tail));
                }
                "put" => self.put(first, tail.replace("\\n", "\r\n")),
                "rm" => fs::remove_file(self.path(first)).unwrap(),
                "env" => {
                    let (name, value) = rest.split_once('=').unwrap();
                    self.variables.insert(name.to_owned(), value.to_owned());
                }
                "cd" => self.folder = format!("m/{}", first.replace('~', " ")),
                "python" => self.step(&format!(
                    "exe {first}/python.exe; dll {first}/python311.dll; dll {first}/vcruntime140.dll; put {first}/Lib/site-packages/README.txt"
                )),
                "venv" => self.step(
                    "python base; exe env/Scripts/python.exe; put env/pyvenv.cfg home = C:\\m\\base; env VIRTUAL_ENV=C:\\m\\env",
                ),
                "installed" => self.record(first, tail),
                _ => panic!("no step is called {verb}"),
            }
        }
    }

    /// Records the files of a folder in `site-packages` as a distribution.
    fn record(&mut self, name: &str, folder: &str) {
        let (site, _) = folder.split_once("site-packages/").unwrap();
        let site = format!("{site}site-packages");
        let inside = self.made.iter().filter(|path| path.starts_with(self.path(folder)));
        let rows = inside.map(|path| {
            format!("{},,\r\n", path.strip_prefix(self.path(&site)).unwrap().display())
        });
        self.put(&format!("{site}/{name}.dist-info/RECORD"), rows.collect::<String>());
    }

    /// Any program, in this machine's folder and environment.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new("wine");
        command
            .arg(program.as_ref())
            .current_dir(PREFIX.join("drive_c").join(&self.folder))
            .env_clear();
        command
            .envs(["PATH", "HOME"].map(|name| (name, std::env::var_os(name).unwrap_or_default())));
        command.env("WINEPREFIX", &*PREFIX).envs([
            ("WINEDEBUG", "-all"),
            ("WINEDLLOVERRIDES", OVERRIDES),
            ("LANG", "C.UTF-8"),
        ]);
        command.envs(&self.variables).stdin(Stdio::null());
        command
    }

    pub fn cuready(&self, line: &str) -> Command {
        let mut command = self.command(program().unwrap());
        command.args(line.split_whitespace().map(|word| word.replace('~', " ")));
        command
    }

    pub fn run(&self, line: &str) -> Run {
        run(&mut self.cuready(line))
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        self.remove_files();
    }
}
