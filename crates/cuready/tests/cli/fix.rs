//! `fix`, on real virtual environments with the real uv and pip. `cuready-apply` tests saving and restoring.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::find_sets::pypi;
use crate::pypi::Pypi;
use crate::run;

/// These link no CUDA runtime, since the environments have none to load.
const STACK: [&str; 7] = [
    "torch 2.7.1 | 60 75 90",
    "torch 2.11.0 | 75 90",
    "torchvision 0.22.1 | 60 75 90 | torch==2.7.1",
    "torchvision 0.26.0 | 75 90 | torch==2.11.0",
    "models 1.0 | | torch",
    "models 2.0 | | torch>=2.10",
    "six 1.0",
];
const ON_PASCAL: &str = "fix --env env --gpu p100 --driver 580";
const BROKEN: &str = "models-2.0 six-1.0 torch-2.11.0 torchvision-0.26.0";
const MENDED: &str = "models-1.0 six-1.0 torch-2.7.1 torchvision-0.22.1";

fn broken(pypi: &Pypi) {
    pypi.shell("pip install models torchvision six; cd env/lib/*/site-packages; echo mine > torch/notes.txt");
    pypi.publish("six 2.0");
}

/// Every file of the environment, with its contents.
fn tree(pypi: &Pypi) -> String {
    pypi.shell("cd env; find . -type f -exec cksum {} + | sort -k3")
}

fn apply(pypi: &Pypi, args: &str) -> std::process::Command {
    pypi.command(&format!("{args} --apply --json"))
}

/// `fix --apply --yes` with a uv that removes packages, and runs `script` where it should install them.
fn with_faulty_install(pypi: &Pypi, script: &str) -> std::process::Command {
    let fault = format!("case \"$*\" in *--no-deps*) {script};; esac");
    pypi.put("faulty/uv", &format!("#!/bin/sh\n{fault}\nexec '{}' \"$@\"\n", pypi.uv.display()));
    pypi.shell("chmod +x faulty/uv");
    let mut command = apply(pypi, ON_PASCAL);
    command.arg("--yes").env("CUREADY_UV", pypi.home().join("faulty/uv"));
    command
}

#[test]
fn the_plan_moves_only_what_has_to_move_and_changes_nothing() {
    let pypi = pypi!(STACK);
    broken(&pypi);
    let before = tree(&pypi);
    let plan = pypi.run(ON_PASCAL);
    insta::with_settings!({ snapshot_path => "transcripts", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("fix", pypi.shown(&plan.stdout));
    });
    assert_eq!((plan.status, tree(&pypi)), (1, before));

    pypi.shell(&pypi.install(ON_PASCAL).replace("$HOME", "."));
    assert_eq!(pypi.installed(), MENDED);
    let after = pypi.run(&format!("{ON_PASCAL} --json"));
    assert_eq!((after.status, &after.json()["changes"]), (0, &json!([])));
}

#[test]
fn apply_asks_first_and_checks_again() {
    let pypi = pypi!(STACK);
    broken(&pypi);
    let answering = |answer: &str| {
        let mut command = apply(&pypi, ON_PASCAL);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        (child.wait().unwrap().code(), pypi.installed())
    };
    assert_eq!(
        [answering(""), answering("no\n")],
        [(Some(1), BROKEN.to_owned()), (Some(1), BROKEN.to_owned())]
    );
    assert_eq!(answering("y\n"), (Some(0), MENDED.to_owned()));
    assert!(!pypi.shell("ls -A env").contains("cuready"));
}

#[test]
fn another_build_of_the_installed_release_comes_first() {
    let cu126 = [
        "torch 2.11.0+cu126 | 60 75",
        "torch 2.12.0+cu126 | 60 75",
        "torchvision 0.26.0+cu126 | 60 75 | torch==2.11.0",
    ];
    let pypi = pypi!(STACK, cu126);
    broken(&pypi);
    let done = run(apply(&pypi, ON_PASCAL).arg("--yes"));
    assert_eq!((done.status, &done.json()["applied"]), (0, &json!("kept")), "{}", done.stderr);
    assert_eq!(
        done.json()["changes"][0],
        json!({"name": "torch", "from": "2.11.0", "to": "2.11.0+cu126"})
    );
    assert_eq!(pypi.installed(), "models-2.0 six-1.0 torch-2.11.0+cu126 torchvision-0.26.0+cu126");
}

#[test]
fn pip_makes_the_change_where_pip_installed_the_packages() {
    let pypi = pypi!([
        "cupy-cuda13x 14.2.0 | 75",
        "cupy-cuda12x 14.2.0 | 60 75",
        "cupy-cuda12x 14.3.0 | 60 75"
    ]);
    pypi.shell("python3 -m venv --clear env; env/bin/pip install -q cupy-cuda13x");
    let command = pypi.install(ON_PASCAL);
    assert!(
        command.starts_with("$HOME/env/bin/python -m pip uninstall cupy-cuda13x && "),
        "{command}"
    );
    let done = run(apply(&pypi, ON_PASCAL).arg("--yes"));
    assert!(done.status == 0 && done.stderr.contains("Successfully installed"), "{}", done.stderr);
    assert!(pypi.installed().starts_with("cupy_cuda12x-14.2.0 pip"), "{}", pypi.installed());
}

#[test]
fn of_two_packages_that_own_the_same_files_one_is_left_whole() {
    let pypi = pypi!(["cupy-cuda11x 13.6.0 | 75", "cupy-cuda12x 14.2.0 | 75 90"]);
    pypi.shell("pip install cupy-cuda12x; pip install cupy-cuda11x");
    let done = run(apply(&pypi, "fix --env env --gpu t4 --driver 580").arg("--yes"));
    assert_eq!(
        (done.status, pypi.installed().as_str()),
        (0, "cupy_cuda12x-14.2.0"),
        "{}",
        done.stderr
    );
    assert_eq!(pypi.shell("env/bin/python -Bc 'import cupy; print(cupy.version)'"), "14.2.0");
}

#[test]
fn a_package_that_is_beyond_help_does_not_hold_up_the_others() {
    let pypi = pypi!(STACK, ["hopper-only 1.0 | 90"]);
    pypi.shell("pip install torch hopper-only");
    let done = run(apply(&pypi, ON_PASCAL).arg("--yes"));
    assert_eq!(
        (done.status, pypi.installed().as_str()),
        (1, "hopper_only-1.0 torch-2.7.1"),
        "{}",
        done.stdout
    );
    assert_eq!(done.json()["findings"][0]["subject"]["package"], "hopper-only");
}

#[test]
fn a_change_that_does_not_help_is_undone_and_the_next_best_is_tried() {
    // The catalogue says that this build runs, and only the check after the install shows otherwise.
    let pypi = pypi!(STACK[1..2], ["torch 2.11.0+cu126 | 90"]);
    pypi.shell("pip install torch");
    let before = tree(&pypi);
    let useless = run(apply(&pypi, ON_PASCAL).arg("--yes"));
    assert!(useless.stdout.contains("the change did not help"), "{}", useless.stdout);
    assert_eq!(
        (useless.status, &useless.json()["applied"], tree(&pypi)),
        (1, &json!("restored"), before)
    );

    pypi.publish(STACK[0]);
    let second = run(apply(&pypi, ON_PASCAL).arg("--yes"));
    assert!(second.stderr.contains("the change did not help"), "{}", second.stderr);
    assert_eq!((second.status, pypi.installed().as_str()), (0, "torch-2.7.1"));
}

#[test]
fn a_change_that_breaks_an_import_is_undone() {
    let pypi = pypi!(STACK[..2]);
    pypi.shell("pip install torch");
    // The older release alone needs a module that it does not declare.
    let hook = "import importlib.metadata as m, sys; m.version('torch') == '2.7.1' and sys.modules.update(torch=None)";
    pypi.shell(&format!("cd env/lib/*/site-packages; echo \"{hook}\" > hook.pth"));
    let done = run(apply(&pypi, ON_PASCAL).arg("--yes"));
    assert!(done.stdout.contains("`import torch` fails: ModuleNotFoundError"), "{}", done.stdout);
    assert_eq!((done.status, pypi.installed().as_str()), (1, "torch-2.11.0"));
}

#[test]
fn a_library_that_came_with_an_extra_goes_back_as_far_as_that_allows() {
    for (least, expected) in [("9.8", "9.10.2"), ("9.12", "9.20.0")] {
        let kit = format!("kit 1.0 | 60 | nvidia-cudnn-cu12>={least}; extra == 'cuda'");
        let pypi = pypi!([&*kit, "nvidia-cudnn-cu12 9.10.2 | 60", "nvidia-cudnn-cu12 9.20.0 | 75"]);
        pypi.shell("pip install 'kit[cuda]'");
        let done = run(apply(&pypi, ON_PASCAL).arg("--yes"));
        let expected = format!("kit-1.0 nvidia_cudnn_cu12-{expected}");
        assert_eq!(pypi.installed(), expected, "{}", done.stdout);
    }
}

#[test]
fn an_install_that_fails_halfway_is_undone() {
    let pypi = pypi!(["cupy-cuda13x 14.2.0 | 75", "cupy-cuda12x 14.2.0 | 60 75"]);
    pypi.shell("pip install cupy-cuda13x");
    let before = tree(&pypi);
    let failed = run(&mut with_faulty_install(&pypi, "exit 1"));
    assert!(failed.stderr.contains("Uninstalled 1 package"), "{}", failed.stderr);
    assert!(failed.stdout.contains("the change could not be made"), "{}", failed.stdout);
    assert_eq!((failed.status, tree(&pypi)), (1, before));
}

#[test]
fn after_a_kill_the_next_call_offers_to_restore() {
    let pypi = pypi!(["cupy-cuda13x 14.2.0 | 75", "cupy-cuda12x 14.2.0 | 60 75"]);
    pypi.shell("pip install cupy-cuda13x");
    let before = tree(&pypi);
    let mut command = with_faulty_install(&pypi, "echo $$ > pid; mv pid hanging; exec sleep 600");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !pypi.home().join("hanging").exists() {
        assert!(child.try_wait().unwrap().is_none(), "it ended before the install");
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(pypi.installed(), "*");

    let meanwhile = pypi.run(ON_PASCAL);
    assert!(
        meanwhile.status == 2 && meanwhile.stderr.contains("is still changing"),
        "{}",
        meanwhile.stderr
    );
    pypi.shell("kill -9 $(cat hanging)");

    // The installer takes a moment to die.
    let told = std::iter::repeat_with(|| pypi.run(ON_PASCAL))
        .take(200)
        .find(|told| told.status != 2)
        .unwrap();
    assert!(
        told.status == 1
            && pypi.shown(&told.stdout).contains("cuready fix --env $HOME/env --apply"),
        "{}",
        told.stdout
    );
    let mut child = apply(&pypi, ON_PASCAL)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"y\nn\n").unwrap();
    assert_eq!((child.wait().unwrap().code(), tree(&pypi)), (Some(1), before));
}

#[test]
fn a_locked_project_gets_the_edit_and_no_change() {
    let pypi = pypi!(STACK);
    let project = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['torch']\n";
    pypi.put("app/pyproject.toml", project);
    pypi.shell("cd app; unset VIRTUAL_ENV; uv sync --no-python-downloads");
    let on_project = ON_PASCAL.replace("env env", "env app");
    let told = run(apply(&pypi, &on_project).arg("--yes"));
    assert_eq!((told.status, &told.json()["applied"]), (1, &json!("nothing")));
    pypi.shell(&format!("unset VIRTUAL_ENV; {}", told.json()["install"].as_str().unwrap()));
    assert_eq!(pypi.run(&on_project).status, 0);

    pypi.shell("cd app; unset VIRTUAL_ENV; uv add torch==2.11.0");
    pypi.publish("torch 2.11.0+cu126 | 60 75");
    let edit = pypi.run(&on_project).stdout;
    let tables =
        edit.split_once("with these tables:\n").expect(&edit).1.split("fix:").next().unwrap();
    pypi.put("app/pyproject.toml", &(project.replace("'torch'", "'torch==2.11.0+cu126'") + tables));
    pypi.shell("cd app; unset VIRTUAL_ENV; uv sync");
    assert_eq!(pypi.run(&on_project).status, 0);
}

#[test]
fn a_system_python_is_refused_and_a_fault_of_the_host_is_only_reported() {
    let pypi = pypi!(STACK);
    pypi.shell("pip install torch --target packages; pip install torch");
    let system = run(apply(&pypi, &ON_PASCAL.replace("env env", "env packages")).arg("--yes"));
    assert!(
        system.status == 2 && system.stderr.contains("is not in a virtual or conda environment")
    );

    let wrong_driver = run(apply(&pypi, "fix --env env --gpu k80 --driver 580").arg("--yes"));
    assert_eq!((wrong_driver.status, &wrong_driver.json()["changes"]), (1, &json!([])));
    assert_eq!(wrong_driver.findings()[0], "error driver-wrong-for-gpu");
}

#[test]
fn without_uv_the_findings_own_fixes_are_the_plan() {
    let pypi = pypi!(STACK);
    broken(&pypi);
    let plan =
        run(pypi.command(&format!("{ON_PASCAL} --json")).env_remove("CUREADY_UV").env("PATH", ""));
    assert_eq!(
        plan.json()["changes"][0],
        json!({"name": "torch", "from": "2.11.0", "to": "2.11.0+cu126"})
    );
    assert!(plan.stdout.contains("pip install uv"));
}
