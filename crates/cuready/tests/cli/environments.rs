//! `check --env`, `check --prove` and `run` on Python environments. The frameworks are doubles.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::fake_host::FakeHost;
use crate::{Run, has, run, text};

const SITE: &str = "lib/python3.99/site-packages";
const MISMATCH: &str = "torch 2.9.1 -DDEFINES=_ZN3c105newerEv
extension site/torchvision/_C.so -DCALLS=_ZN3c105olderEv; installed torchvision-0.23.0 torchvision torch==2.8.0";
/// CuPy's job, on a double whose every array has the sum that the job expects next.
const CUPY: &str = "class Array:
    def __init__(self, total): self.total = total
    def __rmul__(self, _): return Array(128)
    def __matmul__(self, _): return Array(512)
    def get(self): return self
    def sum(self): return self.total
def ones(*_): return Array(64)
";

/// A host whose packages are in the environment `prefix`, and not on `PYTHONPATH`.
fn with_environment(steps: &str, prefix: &str) -> FakeHost {
    let mut host = FakeHost::after(steps);
    host.step(&format!(
        "put {prefix}/pyvenv.cfg; env PYTHONPATH=; link {prefix}/{SITE} $ROOT/site"
    ));
    host.step(&format!("script {prefix}/bin/python never started"));
    host
}

/// A host with a real Python, and a `cupy` module of this source.
fn with_cupy(source: &str) -> Option<FakeHost> {
    has("python3").then(|| {
        let mut host = FakeHost::after("extension site/cupy/core.so");
        host.put("site/cupy/__init__.py", source);
        let python = run(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
        fs::create_dir(host.path("bin")).unwrap();
        symlink(python.stdout.trim(), host.path("bin/python3")).unwrap();
        host.step(
            "installed cupy-12.0.0 cupy; env PATH=$ROOT/bin; put tmp/keep; env TMPDIR=$ROOT/tmp",
        );
        host
    })
}

fn first_command(check: &Run) -> String {
    text(&check.json()["findings"][0]["fixes"][0]["command"]).to_owned()
}

fn errors(check: &Run) -> Vec<String> {
    check.findings().into_iter().filter(|finding| !finding.starts_with("note")).collect()
}

#[test]
fn an_environment_is_found_however_it_is_named() {
    let host = with_environment(MISMATCH, "project/.venv");
    let aimed = format!("{} -m pip install", host.path("project/.venv/bin/python").display());
    for path in ["project/.venv", "project", &format!("project/.venv/{SITE}")] {
        let check = host.run(&format!("check --json --env {path}"));
        assert_eq!(check.findings(), ["error build-version-mismatch"], "{path}");
        assert!(first_command(&check).starts_with(&aimed), "{path}: {}", first_command(&check));
    }
    let active = format!("VIRTUAL_ENV={}", host.path("project/.venv").display());
    assert!(first_command(&host.run(&format!("{active} check --json --env"))).starts_with("pip "));
    assert_eq!(host.run("check --json --env site").findings(), ["error build-version-mismatch"]);
    assert_eq!(host.run("check --json torch --env project").findings(), [""; 0]);
}

#[test]
fn the_projects_environment_is_judged_when_none_is_active() {
    let check = with_environment(MISMATCH, ".venv").run("check --env");
    assert!(
        check.stdout.contains("packages: torch 2.9.1 and torchvision 0.23.0"),
        "{}",
        check.stdout
    );
    assert_eq!(check.status, 1);
}

#[test]
fn the_environment_that_uvx_or_pipx_made_for_cuready_is_passed_over() {
    for (tool, mark) in
        [("cache/archive-v0/abc", "pyvenv.cfg"), ("pipx/cuready", "pipx_metadata.json")]
    {
        let mut host = FakeHost::after(MISMATCH);
        host.step(&format!(
            "put {tool}/{mark}; script {tool}/bin/python3 $ROOT/{tool}/bin/python3"
        ));
        host.step("script usr/bin/python3 $ROOT/usr/bin/python3\\n$ROOT/site; env PYTHONPATH=");
        host.step(&format!("env PATH=$ROOT/{tool}/bin:$ROOT/usr/bin"));
        for args in ["--env", "torchvision"] {
            let check = host.run(&format!("check --json {args}"));
            assert_eq!(check.findings(), ["error build-version-mismatch"], "{tool} {args}");
        }
    }
}

#[test]
fn what_is_no_environment_is_refused_by_name() {
    let host = FakeHost::after("put empty/notes.txt; script rm started; extension app.so");
    for (args, message) in [
        ("--env nowhere", "nowhere: no such file or folder"),
        ("--env empty", "empty: this folder holds no Python environment"),
        ("--env rm", "rm: this is not a Python interpreter"),
        ("PATH= PYTHONPATH= --env", "no Python environment is active"),
        ("app.so --prove", "no target is one"),
        ("--prove --passive", "cannot be used with"),
        ("--prove --format prometheus", "others may be using"),
    ] {
        let check = host.run(&format!("check {args}"));
        assert!(check.status == 2 && check.stderr.contains(message), "{args}: {}", check.stderr);
    }
}

#[test]
fn an_executable_stack_is_refused_from_glibc_2_41_on() {
    let host = FakeHost::after(
        "torch 2.9.1; extension site/kit/_C.so -Wl,-z,execstack; installed kit-1.0 kit torch",
    );
    assert_eq!(host.run("snapshot kit -o s.json").status, 0);
    let mut file: Value = serde_json::from_slice(&fs::read(host.path("s.json")).unwrap()).unwrap();
    assert!(file["stack"]["glibc_minor"].as_u64().unwrap() >= 17);
    for (minor, findings) in [(40, vec![]), (41, vec!["error loader-refuses-library"])] {
        file["stack"]["glibc_minor"] = minor.into();
        host.put("s.json", file.to_string());
        assert_eq!(host.run("check --json --from s.json").findings(), findings);
    }
}

#[test]
fn no_package_is_run_without_prove_and_the_last_line_offers_it() {
    let Some(host) = with_cupy(&format!("open('ran', 'w')\n{CUPY}")) else { return };
    let check = host.run("check cupy");
    assert!(check.stdout.lines().last().unwrap().contains("add --prove"), "{}", check.stdout);
    assert!(!host.path("ran").exists());

    let proof = host.run("check cupy --prove");
    assert!(
        proof.stdout.contains("CuPy: ran in") && proof.stdout.ends_with("\nready\n"),
        "{}",
        proof.stdout
    );
    assert!(host.path("ran").exists() && !host.path("site/cupy/__pycache__").exists());
    assert_eq!(fs::read_dir(host.path("tmp")).unwrap().count(), 1);
}

#[test]
fn a_job_that_fails_is_explained_or_quoted() {
    for (source, finding, quoted) in [
        (
            "raise OSError('libnvrtc.so.12: cannot open shared object file')",
            "library-missing",
            "libnvrtc.so.12",
        ),
        ("raise KeyError('\\x1b[2Jsomething odd')", "unknown", "something odd"),
        ("import os; os.abort()", "unknown", "signal 6"),
        (&CUPY.replace("512", "511"), "unknown", "cuBLAS gave a wrong product"),
    ] {
        let Some(host) = with_cupy(source) else { return };
        let check = host.run("check --prove --json");
        assert_eq!((check.status, errors(&check)), (1, vec![format!("error {finding}")]));
        assert!(
            check.json()["findings"][0]["evidence"].to_string().contains(quoted),
            "{}",
            check.stdout
        );
        assert_eq!(check.json()["stack"]["jobs"][0]["outcome"], "failed");
    }
}

#[test]
fn a_job_confirms_the_finding_that_the_files_gave() {
    let Some(mut host) = with_cupy(CUPY) else { return };
    host.step("put site/torchvision/__init__.py raise RuntimeError('odd')");
    host.step(MISMATCH);
    let check = host.run("check torchvision --prove --json");
    let first = &check.json()["findings"][0];
    assert_eq!(first["cause"], "build-version-mismatch");
    assert!(first["evidence"].to_string().contains("failed: RuntimeError: odd"), "{first}");
}

#[test]
fn a_job_that_passes_overrules_what_was_only_likely() {
    let Some(mut host) = with_cupy(CUPY) else { return };
    host.step(
        "rm site/cupy-12.0.0.dist-info; cc site/cupy/nvrtc.so; installed cupy_cuda13x-13.6.0 cupy",
    );
    assert_eq!(errors(&host.run("check cupy --json"))[0], "error library-missing");
    assert_eq!(host.run("check cupy --prove").status, 0);
}

#[test]
fn a_job_that_ran_out_of_memory_beside_others_is_tried_alone() {
    let once = "import os\nif not os.path.exists('tried'):\n    open('tried', 'w')\n    raise RuntimeError('CUDA error: out of memory')\n";
    let Some(mut host) = with_cupy(&format!("{once}{CUPY}")) else { return };
    host.step("put site/kit/__init__.py; extension site/kit/_C.so; installed kit-1.0 kit");
    let check = host.run("check --prove --json");
    assert_eq!((check.status, check.json()["stack"]["jobs"].as_array().unwrap().len()), (0, 2));
}

const HANG: &str = "import os, time\nopen('pid.new', 'w').write(str(os.getpid()))\nos.rename('pid.new', 'pid')\ntime.sleep(600)";

fn wait_until(is_done: impl Fn() -> bool) {
    let waits = (0..6000).take_while(|_| !is_done());
    waits.for_each(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(is_done());
}

fn has_ended(host: &FakeHost) -> bool {
    let pid = fs::read_to_string(host.path("pid")).unwrap_or_else(|_| "none".into());
    fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|stat| stat.contains(") Z "))
}

#[test]
fn a_job_that_hangs_is_ended_and_is_no_proof() {
    let Some(host) = with_cupy(HANG) else { return };
    let check = host.run("check cupy --prove --timeout 8");
    assert!(check.stdout.ends_with("but CuPy did not finish in time\n"), "{}", check.stdout);
    wait_until(|| has_ended(&host));
}

#[test]
fn jobs_end_when_cuready_is_killed() {
    let Some(host) = with_cupy(HANG) else { return };
    let mut check = host.command("check cupy --prove").stdout(Stdio::null()).spawn().unwrap();
    wait_until(|| host.path("pid").exists());
    check.kill().unwrap();
    check.wait().unwrap();
    wait_until(|| has_ended(&host) && fs::read_dir(host.path("tmp")).unwrap().count() == 1);
}

#[test]
fn run_names_the_package_behind_a_failed_import() {
    let Some(mut host) = with_cupy(CUPY) else { return };
    host.step("put site/torchvision/__init__.py raise OSError('libcudart.so.12: cannot open shared object file')");
    host.step(MISMATCH);
    let findings = |code: &str| {
        host.put("train.py", code);
        let mut command = host.within(crate::cuready(["run", "--root", ".", "--report", "r.json"]));
        assert_eq!(run(command.args(["--", "python3", "train.py"])).status, 1);
        let report: Value =
            serde_json::from_slice(&fs::read(host.path("r.json")).unwrap()).unwrap();
        report["findings"].as_array().unwrap().clone()
    };
    let found = findings("import torchvision");
    assert_eq!((found.len(), text(&found[0]["cause"])), (1, "build-version-mismatch"));
    assert!(found[0].to_string().contains("torchvision==0.24.1"), "{}", found[0]);
    // A broken package that the program never imported is not why it failed.
    assert_eq!(findings("import cupy; cupy.ones() + 1"), [Value::Null; 0]);
}

#[test]
fn run_suspects_a_setting_when_the_program_finds_itself_on_the_cpu() {
    let Some(mut host) = with_cupy(CUPY) else { return };
    host.step(
        "put site/jax/__init__.py backend = 'cpu'; installed jax-0.8.0 jax; env JAX_PLATFORMS=cpu",
    );
    let stderr = |code: &str| {
        host.put("train.py", code);
        run(&mut host.within(crate::cuready(["run", "--root", ".", "--", "python3", "train.py"])))
            .stderr
    };
    let said = stderr("import jax\nassert jax.backend == 'gpu', jax.backend");
    assert!(said.contains("error[bad-setting] (possible): JAX_PLATFORMS keeps jax"), "{said}");
    let said = stderr("import jax\njax.missing");
    assert!(!said.contains("bad-setting"), "{said}");
}

#[test]
fn run_names_the_package_that_supplies_a_library_opened_by_name() {
    let Some(mut host) = with_cupy(CUPY) else { return };
    host.step("cc site/ctranslate2.libs/libctranslate2.so.4 lib/libcuda.so.1; installed ctranslate2-4.6.0 ctranslate2.libs");
    let said = |library: &str| {
        let load = "import ctypes, time\nctypes.CDLL('site/ctranslate2.libs/libctranslate2.so.4')\ntime.sleep(0.5)";
        host.put(
            "train.py",
            format!(
                "{load}\nraise RuntimeError('Library {library} is not found or cannot be loaded')"
            ),
        );
        run(&mut host.within(crate::cuready(["run", "--root", ".", "--", "python3", "train.py"])))
            .stderr
    };
    assert!(said("libcublas.so.12").contains("pip install nvidia-cublas-cu12"));
    assert!(!said("libcufft.so.11").contains("nvidia-cublas-cu12"));
}

#[test]
fn run_advises_the_release_that_suits_the_installed_torch() {
    let Some(mut host) = with_cupy(CUPY) else { return };
    host.step("torch 2.9.1+cu128; fatbin k 100; cc site/xformers/_C.so -DFATBIN=\"k\"");
    host.put(
        "site/xformers/__init__.py",
        "import ctypes, time\nctypes.CDLL('libcuda.so.1'), ctypes.CDLL(__path__[0] + '/_C.so')\ntime.sleep(0.5)\n\
         raise RuntimeError('CUDA error: no kernel image is available for execution on the device')",
    );
    host.step("installed xformers-0.0.35 xformers torch");
    host.put("train.py", "import xformers");
    let command = crate::cuready(["run", "--root", ".", "--", "python3", "train.py"]);
    let stderr = run(&mut host.within(command)).stderr;
    assert!(stderr.contains("pip install xformers==0.0.33.post2\n"), "{stderr}");
}
