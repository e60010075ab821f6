//! Lists of packages as what `scan`, `check` and `find` take. `cuready-manifest` tests their formats.

use serde_json::json;

use crate::find_sets::{TORCH, pypi};
use crate::pypi::Pypi;
use crate::run;

const PROJECT: &str = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\n\
    dependencies = ['torchvision']\n";

#[test]
fn each_kind_of_file_is_judged_as_it_would_be_installed() {
    let pypi = pypi!(TORCH);
    pypi.put("requirements.txt", "torchvision\n");
    pypi.put("wanted", "torchvision\n");
    pypi.put("app/pyproject.toml", PROJECT);
    pypi.shell("cd app; uv lock --no-python-downloads; uv export -o pylock.toml");
    for file in
        ["requirements.txt", "-r wanted", "app/pyproject.toml", "app/uv.lock", "app/pylock.toml"]
    {
        let scan = pypi.run(&format!("scan {file} --gpu v100 --gpu h100 --json"));
        let expected = json!({"sm_70": "fails", "sm_90": "native"});
        assert_eq!((scan.status, &scan.json()["verdicts"]), (1, &expected), "{file}");
        let found =
            pypi.run(&format!("find -r {} --gpu v100 --json", file.trim_start_matches("-r ")));
        assert_eq!(found.json()["packages"][1]["version"], "0.25.0", "{file}");
    }
}

#[test]
fn a_lock_keeps_the_versions_that_run_and_needs_no_uv_to_be_scanned() {
    let pypi = pypi!(TORCH[..2], TORCH[3..5]);
    pypi.put("app/pyproject.toml", PROJECT);
    pypi.shell("cd app; uv lock --no-python-downloads");
    [TORCH[2], TORCH[5]].into_iter().for_each(|line| pypi.publish(line));
    assert_eq!(
        pypi.install("find -r app/uv.lock --gpu h100"),
        "uv pip install torchvision==0.25.0 --index-url http://$HOST/simple"
    );
    let without_uv = |args: &str| run(pypi.command(args).env_remove("CUREADY_UV").env("PATH", ""));
    assert_eq!(without_uv("scan app/uv.lock --gpu v100 --python 3.12").status, 0);
    let open = without_uv("scan app/pyproject.toml --gpu v100 --python 3.12");
    assert!(open.status == 2 && open.stderr.contains("pip install uv"), "{}", open.stderr);
}

#[test]
fn a_projects_own_index_for_a_package_is_the_one_that_is_judged() {
    let pypi = pypi!(TORCH, ["torch 2.11.0+cu126 | 60 75 cu12 torch"]);
    let sources = "[tool.uv.sources]\ntorch = { index = 'own' }\n\
        [[tool.uv.index]]\nname = 'own'\nurl = 'http://$MAKERS/cu126'\nexplicit = true\n";
    pypi.put("app/pyproject.toml", &(PROJECT.replace("torchvision", "torch") + sources));
    let scan = pypi.run("scan app/pyproject.toml --gpu p100 --json");
    assert_eq!(scan.json()["verdicts"]["sm_60"], "native");
    let expected = "pip install torch==2.11.0+cu126 --index-url http://$MAKERS/cu126";
    assert_eq!(pypi.install("find -r app/pyproject.toml --gpu p100"), expected);
}

#[test]
fn packages_that_do_not_fit_each_other_fail_the_scan() {
    let pypi = pypi!(TORCH, ["ops 1.0 | 90 cu12 torch | torch"]);
    pypi.put("requirements.txt", "ops\n");
    let scan = pypi.run("scan requirements.txt --gpu h100 --json");
    assert_eq!(
        (scan.status, scan.findings()),
        (1, vec!["error build-version-mismatch".to_owned()])
    );
    let fix = "cuready find -r requirements.txt --gpu sm_90";
    assert_eq!(scan.json()["findings"][0]["fixes"][0]["command"], fix);
}

#[test]
fn what_was_not_judged_is_no_all_clear() {
    let pypi = pypi!(["six 1.0"]);
    pypi.put("requirements.txt", "six\nflash-attn @ git+https://example.org/flash-attn\n");
    let scan = pypi.run("scan requirements.txt --gpu h100 --json");
    assert_eq!(scan.json()["verdicts"]["sm_90"], "unknown");
    let search = pypi.run("find -r requirements.txt --gpu h100");
    assert!(
        search.stdout.contains("this is the newest set that can be installed"),
        "{}",
        search.stdout
    );
    pypi.put("requirements.txt", "six\n\nsix==\n");
    for command in ["scan requirements.txt", "check -r requirements.txt"] {
        let done = pypi.run(command);
        assert!(
            done.status == 2 && done.stderr.contains("requirements.txt:3: "),
            "{}",
            done.stderr
        );
    }
}

#[test]
fn a_python_that_the_file_rules_out_gives_way_to_the_nearest() {
    let pypi = pypi!(TORCH);
    pypi.put("app/pyproject.toml", &PROJECT.replace(">=3.9", "<3.9"));
    let search = pypi.run("find -r app/pyproject.toml --gpu h100");
    assert!(search.stdout.starts_with("for Python 3.8 "), "{}{}", search.stdout, search.stderr);
    let named = pypi.run("find -r app/pyproject.toml --gpu h100 --python 3.12");
    assert!(named.status == 2 && named.stderr.contains("only <3.9"), "{}", named.stderr);
}
