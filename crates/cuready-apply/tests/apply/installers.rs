//! Real pip and real uv.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;

use cuready_finding::Installer::{self, Pip, Uv};
use cuready_fixtures::write_tree;

use crate::child::{self, FAILED};
use crate::support::{Sandbox, Tree, has_strace, set_mode, succeed, uv};

/// An environment with `demo` 1, in which the user has edited a file and added one.
fn lived_in(installer: Installer) -> Sandbox {
    let sandbox = Sandbox::venv(installer);
    let tool = if installer == Pip { "pip" } else { "uv" };
    let script = format!("begin, {tool} install demo 1, keep");
    let output = succeed(&mut child::command(&sandbox, &[], &script));
    assert!(!output.contains("demo"), "the installer wrote to standard output: {output}");
    // Not in place, which would change uv's cache too.
    fs::remove_file(sandbox.site.join("demo/__init__.py")).unwrap();
    write_tree(&sandbox.site, [("demo/__init__.py", "NAME = 'edited'"), ("demo/mine.py", "")]);
    sandbox
}

#[test]
fn what_pip_did_is_undone() {
    let sandbox = lived_in(Pip);
    // pip uninstalls this kind of editable package by rewriting `easy-install.pth` in place.
    let source = sandbox.root.join("source");
    let metadata = "Metadata-Version: 2.1\nName: local\nVersion: 1\n";
    write_tree(&source, [("local.egg-info/PKG-INFO", metadata)]);
    let line = format!("{}\n", source.display());
    write_tree(&sandbox.site, [("local.egg-link", &line), ("easy-install.pth", &line)]);
    let before = Tree::of(&sandbox.root);
    let script = "begin, pip remove local, pip install demo 2, pip install rival 1, restore";
    succeed(&mut child::command(&sandbox, &[], script));
    Tree::of(&sandbox.root).without_set_aside().assert_same(&before, "after pip");
    assert_eq!(sandbox.imported(), "edited");
}

#[test]
fn what_uv_did_is_undone_in_each_link_mode() {
    if uv().is_none() {
        return;
    }
    let sandbox = lived_in(Uv);
    let before = Tree::of(&sandbox.prefix);
    for mode in ["clone", "copy", "hardlink", "symlink"] {
        // `rival` overwrites the files of `demo`.
        let script = "begin, uv install rival 1, uv remove demo, uv install demo 2, restore";
        succeed(child::command(&sandbox, &[], script).env("UV_LINK_MODE", mode));
        Tree::of(&sandbox.prefix).assert_same(&before, mode);
    }
}

#[test]
fn a_failed_step_undoes_the_earlier_ones() {
    if uv().is_none() {
        return;
    }
    let sandbox = lived_in(Uv);
    let before = Tree::of(&sandbox.prefix);
    let script = "begin, uv remove demo, uv install demo 3, keep";
    let output = child::command(&sandbox, &[], script).output().unwrap();
    assert!(output.stderr.ends_with(b"error: uv failed (exit status: 1)\n"));
    Tree::of(&sandbox.prefix).assert_same(&before, "after the failure");
}

#[test]
fn pip_changes_only_this_environment_whatever_its_settings_say() {
    let sandbox = Sandbox::venv(Pip);
    let other = sandbox.root.join("other");
    let config = "[global]\npython = other/python\nquiet = 1\n[install]\n\
        prefix = other/prefix\nroot = other/root\nuser = true\ndry-run = true\nno-binary = :all:\n";
    write_tree(&sandbox.root, [("pip.conf", config), ("pip.py", "raise SystemExit(1)")]);
    let metadata = "Metadata-Version: 2.1\nName: demo\nVersion: 2\n";
    write_tree(&other, [("demo-2.dist-info/METADATA", metadata)]);
    let before = Tree::of(&other);
    let mut command = child::command(&sandbox, &[], "begin, pip install demo 2, keep");
    command.envs(["PYTHONPATH", "PYTHONUSERBASE", "VIRTUAL_ENV"].map(|name| (name, &other)));
    command.envs(["PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"].map(|name| (name, &other)));
    succeed(command.env("PIP_USER", "1").env("PIP_CONFIG_FILE", "pip.conf"));
    assert_eq!(sandbox.imported(), "demo 2");
    assert!(sandbox.prefix.join("bin/demo").exists());

    write_tree(&sandbox.root, [("pip.conf", "[global]\nquiet = 1\ntarget = other\n")]);
    let output = command.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("sets `target`"));
    Tree::of(&other).assert_same(&before, "outside the environment");
}

#[test]
fn uv_changes_only_this_environment_or_refuses() {
    if uv().is_none() {
        return;
    }
    let (sandbox, other) = (Sandbox::venv(Uv), Sandbox::venv(Uv));
    let before = Tree::of(&other.prefix);
    let mut command = child::command(&sandbox, &[], "begin, uv install demo 2, keep");
    command.envs(["VIRTUAL_ENV", "UV_PYTHON", "CONDA_PREFIX"].map(|name| (name, &other.prefix)));
    succeed(command.env("UV_SYSTEM_PYTHON", "1"));
    assert_eq!(sandbox.imported(), "demo 2");
    for (setting, step) in [("target", "install demo 1"), ("prefix", "remove demo")] {
        let config = format!("[pip]\n{setting} = {:?}\n", other.prefix);
        fs::write(sandbox.root.join("uv.toml"), config).unwrap();
        let output = child::command(&sandbox, &[], &format!("begin, uv {step}")).output().unwrap();
        assert_eq!(output.status.code(), Some(FAILED));
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("sets `{setting}`")));
    }
    Tree::of(&other.prefix).assert_same(&before, "the other environment");
}

#[test]
fn a_source_package_is_never_built() {
    for installer in [Some(Pip), uv().map(|_| Uv)].into_iter().flatten() {
        let sandbox = Sandbox::venv(installer);
        let backend = format!("open({:?}, 'w')", sandbox.root.join("built"));
        let project = "[build-system]\nrequires = []\nbuild-backend = 'b'\nbackend-path = ['.']";
        let files =
            [("demo-3/pyproject.toml", project.as_bytes()), ("demo-3/b.py", backend.as_bytes())];
        let archive = cuready_fixtures::gz(&cuready_fixtures::tar(&files));
        fs::write(sandbox.root.join("wheels/demo-3.tar.gz"), archive).unwrap();
        let tool = if installer == Pip { "pip" } else { "uv" };
        let output =
            child::command(&sandbox, &[], &format!("begin, {tool} install demo 3")).output();
        assert_eq!(output.unwrap().status.code(), Some(FAILED));
        assert!(!sandbox.root.join("built").exists(), "{tool}");
    }
}

/// Kills cuready and then pip, just before pip's first event of the kind and path in `KILL_AT`.
const KILLER: &str = r#"
import os, sys
def hook(event, arguments):
    kind, path = os.environ["KILL_AT"].split()
    if event == kind and path in str(arguments[0]):
        with open(f"/proc/{os.getpgrp()}/stat") as leader:
            os.kill(int(leader.read().rsplit(")")[-1].split()[1]), 9)
        os.killpg(0, 9)
if "KILL_AT" in os.environ:
    sys.addaudithook(hook)
"#;

#[test]
fn a_kill_in_the_middle_of_pip_loses_nothing() {
    let sandbox = lived_in(Pip);
    write_tree(&sandbox.site, [("killer.py", KILLER), ("killer.pth", "import killer")]);
    let script = "begin, pip install demo 2, keep";
    for point in ["os.rename site-packages/demo/large.so", "open share/demo/notes"] {
        let before = Tree::of(&sandbox.prefix).without_set_aside();
        let output = child::command(&sandbox, &[], script).env("KILL_AT", point).output().unwrap();
        assert_eq!(output.status.signal(), Some(9), "{point}");
        assert!(!sandbox.prefix.join("bin/demo").exists(), "{point}");
        assert!(sandbox.left_behind().unwrap().restore().unwrap().is_exact());
        Tree::of(&sandbox.prefix).without_set_aside().assert_same(&before, point);
    }
}

#[test]
fn a_kill_in_the_middle_of_uv_loses_nothing() {
    let (Some(uv), true) = (uv(), has_strace()) else { return };
    let sandbox = lived_in(Uv);
    let real = sandbox.root.join("uv");
    symlink(uv, &real).unwrap();
    let wrapper = sandbox.prefix.join("bin/uv");
    fs::remove_file(&wrapper).unwrap();
    let script = "#!/bin/sh\ncase \"$*\" in *--no-system*) ;; *) exec ./uv \"$@\" ;; esac\n\
        strace -f -otrace \"$FAULT\" ./uv \"$@\" || kill -KILL $PPID\n";
    fs::write(&wrapper, script).unwrap();
    set_mode(&wrapper, 0o755);
    let before = Tree::of(&sandbox.prefix);
    let mut changed = 0;
    for (call, number) in
        ["?unlink,unlinkat", "linkat"].into_iter().flat_map(|call| [1, 3, 6].map(|n| (call, n)))
    {
        let fault = format!("-einject={call}:signal=KILL:when={number}");
        let mut command = child::command(&sandbox, &[], "begin, uv install demo 2, raise 9");
        command.env("FAULT", &fault).env("UV_LINK_MODE", "hardlink").output().unwrap();
        changed += usize::from(!sandbox.prefix.join("bin/demo").exists());
        assert!(sandbox.left_behind().unwrap().restore().unwrap().is_exact());
        Tree::of(&sandbox.prefix).without_set_aside().assert_same(&before, &fault);
    }
    assert!(changed > 0, "no kill came in the middle of the change");
}
