//! What reaches the terminal, the pipe and the exit status.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use cuready_fixtures::*;
use serde_json::json;

use crate::{Scratch, cuready, has, run};

fn trees() -> Scratch {
    Scratch::of([(
        "trees.whl",
        wheel("trees", &[("trees/libtrees.so", &library(&[(2, "50 80 p80@8.2")]))]),
    )])
}

/// cuready as a user other than root, whom permissions and limits do not bind.
struct Unprivileged {
    command: Command,
    /// That user may not reach the binary where it is.
    _copy: Scratch,
}

impl Unprivileged {
    /// `limits` are options of `prlimit`.
    fn new(limits: &str) -> Self {
        let copy = Scratch::of([(".keep", "")]);
        let mut binary = PathBuf::from(cuready([""; 0]).get_program());
        let mut command = Command::new(if limits.is_empty() { "env" } else { "prlimit" });
        if rustix::process::geteuid().is_root() {
            copy.shell(&format!("chmod 755 .; cp '{}' cuready", binary.display()));
            binary = copy.0.path().join("cuready");
            command.uid(65534);
        }
        command.args(limits.split_whitespace()).arg(binary);
        Self { command, _copy: copy }
    }
}

#[test]
fn a_failure_names_the_library_the_evidence_and_the_fix() {
    let scan = run(cuready(["scan", "trees.whl", "--gpu", "GTX 680", "--gpu", "a100"])
        .current_dir(trees().0.path()));
    let expected = "\
trees.whl
                 GTX 680  a100
  libtrees.so    fails    native
  overall        fails    native
  oldest driver           525

error[no-kernel-image]: libtrees.so has no code for the GeForce GTX 680 (sm_30)
  in trees.whl!trees/libtrees.so
  its machine code is for sm_50 and sm_80
  its PTX is for compute_80
fix: Rebuild for this GPU with CUDA 4.2 to 10.2
  cmake -DCMAKE_CUDA_ARCHITECTURES=30 ..
fix: Or, where the build calls nvcc itself, add this target
  nvcc -gencode arch=compute_30,code=sm_30 ...
fix: Or install another build of trees, one that lists sm_30
  cuready find trees --gpu sm_30

fails on the GeForce GTX 680 (sm_30)
native on the A100 (sm_80)
";
    assert_eq!((scan.status, scan.stdout.as_str(), scan.stderr.as_str()), (1, expected, ""));
}

#[test]
fn without_a_gpu_there_is_a_table_of_generations() {
    let scan = trees().run("scan trees.whl");
    let rows: Vec<_> = scan
        .stdout
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let expected = [
        "Kepler Maxwell Pascal Volta Turing Ampere Ada Hopper Blackwell",
        "3.5 5.0 6.0 6.1 7.0 7.5 8.0 8.6 8.9 9.0 10.0 12.0 driver",
        "libtrees.so - yes - - - - yes yes yes jit jit jit 525",
        "overall - yes - - - - yes yes yes jit jit jit",
        "oldest driver 525 525 525 525 535 570 570",
        "needs driver 525 or newer",
    ];
    assert_eq!((scan.status, &rows[1..7]), (0, &expected.map(str::to_owned)[..]));
}

#[test]
fn json_has_the_contracts_fields() {
    let report = trees().run("--json scan trees.whl --gpu 9.0").json();
    let file = &report["files"][0];
    assert_eq!((&report["schema"], &report["verdicts"]), (&json!(1), &json!({"sm_90": "jit"})));
    assert_eq!(file["path"], "trees.whl!trees/libtrees.so");
    assert_eq!(
        [&file["sass"], &file["ptx"], &file["ptx_isa"]],
        [&json!({"sm_50": 2, "sm_80": 2}), &json!({"compute_80": 2}), &json!(["8.2"])]
    );
    assert_eq!(
        [&file["loose"]["sass"], &file["loose"]["ptx"], &file["verdicts"]],
        [&json!({}), &json!({}), &report["verdicts"]]
    );
    assert_eq!(report["findings"][0]["scope"], "program");
}

#[test]
fn damage_is_exit_2_and_withholds_only_the_verdicts_that_it_touches() {
    let good = library(&[(1, "80")]);
    let scratch = Scratch::of([
        ("good.so", good.clone()),
        ("cut.whl", wheel("a", &[("a/side.so", &good), ("a/main.so", &good[..200])])),
    ]);
    let scan = scratch.run("scan . --gpu 9.0 --json");
    let report = scan.json();
    assert_eq!((scan.status, &report["verdicts"]), (2, &json!({})));
    assert!(
        scan.stderr.starts_with("error: ./cut.whl!a/main.so: at offset 200: truncated"),
        "{}",
        scan.stderr
    );
    assert_eq!(report["errors"][0]["offset"], 200);
    assert_eq!(report["files"][1]["verdicts"]["sm_90"], "fails");
    assert_eq!(scan.findings().len(), 1);
    assert_eq!(report["findings"][0]["summary"], "good.so has no code for sm_90");
}

#[test]
fn an_unreadable_file_is_named_and_the_rest_reported() {
    let scratch = Scratch::of(
        ["open.so", "shut.so", "shut/inside.so"].map(|name| (name, library(&[(1, "80")]))),
    );
    let path = |name| scratch.0.path().join(name);
    let set_mode =
        |name, mode| fs::set_permissions(path(name), fs::Permissions::from_mode(mode)).unwrap();
    [("", 0o755), ("shut.so", 0), ("shut", 0)]
        .into_iter()
        .for_each(|(name, mode)| set_mode(name, mode));
    let mut unprivileged = Unprivileged::new("");
    let scan = run(unprivileged.command.args(["scan", ".", "--json"]).current_dir(path("")));
    set_mode("shut", 0o755);
    assert_eq!(
        (scan.status, scan.stderr.matches("Permission denied").count()),
        (2, 2),
        "{}",
        scan.stderr
    );
    assert_eq!(scan.json()["files"][0]["path"], "./open.so");
}

#[test]
fn file_names_cannot_steer_the_terminal() {
    let name = "a\x1b]0;x\x07\u{9b}2J\u{202e}\nready";
    let scratch = Scratch::of([
        (format!("{name}.so"), library(&[(1, "80")])),
        (name.to_owned(), b"\x7fELF".to_vec()),
    ]);
    for format in ["text", "json"] {
        let mut command = cuready(["scan", ".", "--gpu", "9.0", "--format", format]);
        let scan = run(command.env("CLICOLOR_FORCE", "1").current_dir(scratch.0.path()));
        for raw in ["\x1b]", "\x07", "\u{9b}", "\u{202e}", "\nready"] {
            assert!(!scan.stdout.contains(raw) && !scan.stderr.contains(raw), "{format}: {raw:?}");
        }
    }
    assert_eq!(scratch.run("scan . --json").json()["files"][0]["path"], format!("./{name}.so"));
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let scratch = trees();
    let coloured = |variables: &[&str]| {
        let mut command = cuready(["scan", "trees.whl"]);
        run(command.envs(variables.iter().map(|name| (name, "1"))).current_dir(scratch.0.path()))
            .stdout
            .contains('\x1b')
    };
    assert_eq!(
        [coloured(&[]), coloured(&["CLICOLOR_FORCE"]), coloured(&["CLICOLOR_FORCE", "NO_COLOR"])],
        [false, true, false]
    );
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let scratch = trees();
    let to = |stdout: Stdio| {
        run(cuready(["scan", "trees.whl", "--gpu", "3.0"])
            .current_dir(scratch.0.path())
            .stdout(stdout))
    };
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = to(writer.into());
    assert_eq!((closed.status, closed.stderr.as_str()), (1, ""));
    assert_eq!(to(fs::File::options().write(true).open("/dev/full").unwrap().into()).status, 2);
}

#[test]
fn standard_input_is_a_target() {
    let input = fs::File::open(trees().0.path().join("trees.whl")).unwrap();
    assert_eq!(
        run(cuready(["scan", "-", "--json"]).stdin(input)).json()["files"][0]["path"],
        "-!trees/libtrees.so"
    );
}

#[test]
fn bad_usage_is_exit_2_with_the_reason() {
    for (args, reason) in [
        ("scan trees.whl --gpu rtx6000", "RTX 6000 Ada"),
        ("scan trees.whl --gpu gtx1085", "GeForce GTX 1080"),
        ("scan trees.whl --driver latest", "470.42.01"),
        ("scan trees.whl --require native", "--gpu"),
        ("scan ./absent.so", "./absent.so: no such file"),
        ("scan /dev/zero", "not a regular file"),
        ("check --timeout 0", "seconds"),
        ("check --root absent", "not a folder"),
        ("--timeout 5 devices", "must come before"),
    ] {
        let run = trees().run(args);
        assert!(run.status == 2 && run.stderr.contains(reason), "{args}: {}", run.stderr);
    }
}

#[test]
fn without_threads_the_results_are_the_same() {
    let scratch = Scratch::of([
        ("a.zip", &zip(&[("k.ptx", &ptx("90", "7.8"))], true)[..]),
        ("saved.json", include_bytes!("snapshots/format-1.json")),
    ]);
    scratch.shell("chmod -R a+rX .");
    if !has("prlimit") {
        return;
    }
    for args in [
        "scan . --gpu 8.0",
        "repair a.zip --gpu 8.0 --driver 580 --assembler none --dry-run",
        "diff saved.json saved.json",
        "check a.zip --from saved.json",
    ] {
        let mut limited = Unprivileged::new("--nproc=1");
        let limited = run(limited.command.args(args.split(' ')).current_dir(scratch.0.path()));
        let free = scratch.run(args);
        assert_eq!(
            (limited.status, limited.stdout, limited.stderr),
            (free.status, free.stdout, String::new()),
            "{args}"
        );
    }
}

#[test]
fn a_manifest_gets_a_command_that_is_safe_to_paste() {
    let scratch = Scratch::of([("$(a)/constraints.txt", "vllm\n")]);
    let scan = scratch.run("scan $(a)/constraints.txt --gpu 8.0");
    let expected = "error: $(a)/constraints.txt: it only names packages, which were not read; to fetch and scan them: \
        pip download -r './$(a)/constraints.txt' -d wheels && cuready scan wheels\n";
    assert_eq!((scan.status, scan.stdout.as_str(), scan.stderr.as_str()), (2, "", expected));
}
