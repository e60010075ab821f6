//! A real Python with real wheels. Wine's own loader says which DLLs they miss.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use crate::common::{Run, has_or_skips, run, text};
use crate::wine::{Windows, is_available, succeed};

/// conda's Python brings the C++ runtime. Those of python.org and of ComfyUI do not.
const WITHOUT_RUNTIME: &str = "rm py/msvcp140.dll; rm py/Library/bin/msvcp140.dll";

/// A machine with Python in `C:\m\py`, and these folders of `.ci/windows` as its packages.
fn machine(packages: &[&str]) -> Option<Windows> {
    let inputs = std::env::var_os("CUREADY_WINDOWS_INPUTS").map(PathBuf::from);
    if !is_available() || !has_or_skips(inputs.is_some(), "CUREADY_WINDOWS_INPUTS") {
        return None;
    }
    let (inputs, windows) = (inputs?, Windows::after(r"env WINEPATH=C:\m\py"));
    let copy = |from: &str, to: &str| {
        succeed(Command::new("cp").arg("-rlLT").arg(inputs.join(from)).arg(windows.path(to)));
    };
    copy("python", "py");
    packages.iter().for_each(|name| copy(name, "py/Lib/site-packages"));
    Some(windows)
}

fn python(windows: &Windows, words: &[&str]) -> Run {
    let mut command = windows.command(r"C:\m\py\python.exe");
    // Under Wine, Python starts only if each standard stream is a pipe.
    run(command.args(words).env("WINEDEBUG", "-all,err+module").stdin(std::process::Stdio::piped()))
}

/// The DLLs that the loader missed, but for those that it only could not load for lack of others.
fn missed_by_wine(windows: &Windows, code: &str) -> BTreeSet<String> {
    let done = python(windows, &["-c", &format!("{code}; print('loaded')")]);
    let log = done.stderr.to_lowercase();
    let names = log.lines().filter(|line| line.ends_with("not found"));
    let names = names.filter_map(|line| line.split_once(" library ")?.1.split(' ').next());
    let missed: BTreeSet<_> =
        names.filter(|name| !log.contains(&format!("\\{name}\")"))).map(str::to_owned).collect();
    assert_eq!(missed.is_empty(), done.stdout.trim() == "loaded", "{}", done.stderr);
    missed
}

/// The DLLs that `check` says are missing, and the commands of those findings.
fn missed_by_check(windows: &Windows, package: &str) -> (BTreeSet<String>, String) {
    let report = windows.run(&format!("check --json {package}")).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let missing =
        findings.filter(|it| it["cause"] == "library-missing" && it["severity"] != "note");
    let words = missing.clone().flat_map(|it| text(&it["summary"]).split([' ', ',']).skip(1));
    let fixes = missing.flat_map(|it| it["fixes"].as_array().unwrap());
    (
        words.map(str::to_lowercase).filter(|word| word.ends_with(".dll")).collect(),
        fixes.filter_map(|fix| fix["command"].as_str()).collect::<Vec<_>>().join("\n"),
    )
}

fn names(list: &[&str]) -> BTreeSet<String> {
    list.iter().map(|name| (*name).to_owned()).collect()
}

#[test]
fn pytorch_2_4_0_misses_an_openmp_library_and_the_advised_release_loads() {
    let Some(windows) = machine(&["torch-2.4.0"]) else { return };
    let (missed, commands) = missed_by_check(&windows, "torch");
    assert_eq!(missed, names(&["libomp140.x86_64.dll"]));
    assert_eq!(missed_by_wine(&windows, "import torch"), missed);
    assert_eq!(commands, "pip install torch==2.4.1");
    drop(windows);

    let mut windows = machine(&["torch-2.4.1"]).unwrap();
    assert_eq!(missed_by_wine(&windows, "import torch"), names(&[]));
    assert_eq!(missed_by_check(&windows, "torch").0, names(&[]));

    windows.step(WITHOUT_RUNTIME);
    let (missed, commands) = missed_by_check(&windows, "torch");
    assert_eq!(missed_by_wine(&windows, "import torch"), missed);
    assert_eq!(commands, "winget install Microsoft.VCRedist.2015+.x64");
}

#[test]
fn ctranslate2_misses_cublas_until_its_folder_is_on_path() {
    let Some(mut windows) = machine(&["ctranslate2"]) else { return };
    // It calls `LoadLibraryA` at its first product of matrices, which takes a real GPU.
    let finds_cublas = |windows: &Windows| {
        let code = "import ctranslate2, ctypes; print(bool(ctypes.windll.kernel32.LoadLibraryA(b'cublas64_12.dll')))";
        python(windows, &["-c", code]).stdout.trim().to_owned()
    };
    let folder = r"C:\m\py\Lib\site-packages\nvidia\cublas\bin";
    for step in ["", "dll py/Lib/site-packages/nvidia/cublas/bin/cublas64_12.dll"] {
        windows.step(step);
        let (missed, commands) = missed_by_check(&windows, "ctranslate2");
        assert_eq!((missed, &*finds_cublas(&windows)), (names(&["cublas64_12.dll"]), "False"));
        assert!(commands.ends_with(&format!("$env:PATH = '{folder};' + $env:PATH")), "{commands}");
    }
    windows.step(&format!(r"env WINEPATH={folder};C:\m\py"));
    assert_eq!(finds_cublas(&windows), "True");
    assert_eq!(missed_by_check(&windows, "ctranslate2").0, names(&[]));

    windows.step(WITHOUT_RUNTIME);
    assert_eq!(missed_by_wine(&windows, "import ctranslate2"), names(&["msvcp140.dll"]));
    assert_eq!(missed_by_check(&windows, "ctranslate2").0, names(&["msvcp140.dll"]));
}

#[test]
fn our_wheel_installs_and_gives_the_command_and_the_api() {
    // micromamba puts pip where it would be on Linux.
    let Some(windows) = machine(&["python/lib/python3.11/site-packages"]) else { return };
    let dist = concat!(env!("CARGO_MANIFEST_DIR"), "/../../dist");
    let install =
        ["-m", "pip", "install", "--no-index", "--find-links", &format!("Z:{dist}"), "cuready"];
    let installed = python(&windows, &install);
    assert_eq!(installed.status, 0, "{}", installed.stderr);

    let checked = run(&mut windows.command(windows.path("py/Scripts/cuready.exe")));
    assert!(checked.status == 0 && checked.stdout.contains("ran a kernel"), "{}", checked.stdout);
    assert_eq!(python(&windows, &["-m", "cuready", "scan", "absent.dll"]).status, 2);
    let script = "
import cuready
print(cuready.__version__, cuready.require().ok, cuready.devices()[0].target, cuready.which())
print(cuready.explain(RuntimeError('CUDA error: out of memory')).findings[0].cause)
try:
    cuready.Dataset
except ImportError as error:
    print(error)
";
    let done = python(&windows, &["-c", script]);
    let first = format!("{} True sm_89 []", env!("CARGO_PKG_VERSION"));
    let expected = [
        &first,
        "out-of-memory",
        "cuready's runtime needs Linux; on Windows the package only diagnoses",
    ];
    assert_eq!(Vec::from_iter(done.stdout.lines()), expected, "{}", done.stderr);
}
