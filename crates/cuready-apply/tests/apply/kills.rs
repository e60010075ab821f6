//! A process that is killed, or whose disk fills up, at any point.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use cuready_apply::{Error, Interruption};
use cuready_fixtures::write_tree;
use rustix::process::{Pid, Signal, kill_process};

use crate::child::{self, FAILED};
use crate::support::{SITE, Sandbox, Tree, has_strace, set_mode, upgrade_by_hand};

/// The system calls that change files. Each architecture has only some of these names.
const CHANGES: &str = "?mkdir ?mkdirat linkat ?symlink ?symlinkat ?rename ?renameat ?renameat2 \
    ?unlink unlinkat ?rmdir ?chmod ?fchmodat utimensat write copy_file_range fallocate fsync syncfs";
/// Those that fail on a full disk.
const ALLOCATIONS: &str = "?mkdir ?mkdirat linkat ?symlink ?symlinkat ?rename ?renameat fsync";

/// Runs the script once for each of its calls of these kinds, with the fault at that call, in a new
/// environment that `prepare` has been given. Returns the number of faults.
fn at_each_call<T>(
    calls: &str,
    fault: &str,
    script: &str,
    prepare: impl Fn(&Sandbox) -> T,
    check: impl Fn(&Sandbox, T, ExitStatus, &str),
) -> usize {
    let mut faults = 0;
    for call in calls.split(' ') {
        for number in 1.. {
            let sandbox = Sandbox::fake();
            let prepared = prepare(&sandbox);
            let inject = format!("-einject={call}:{fault}:when={number}");
            let strace = ["strace", "-f", "-otrace", &format!("-etrace={call}"), &inject];
            let status = child::command(&sandbox, &strace, script).output().unwrap().status;
            check(&sandbox, prepared, status, &inject);
            let trace = fs::read_to_string(sandbox.root.join("trace")).unwrap();
            if !trace.contains("(INJECTED)") && !trace.contains("killed by SIGKILL") {
                assert!(status.success(), "{inject}");
                break;
            }
            faults += 1;
        }
    }
    faults
}

fn recover(sandbox: &Sandbox) -> Tree {
    if let Some(earlier) = sandbox.left_behind() {
        assert!(earlier.restore().unwrap().is_exact());
    }
    Tree::of(&sandbox.prefix)
}

/// Leaves an upgrade behind, and then a file of the user's. Returns the tree from before.
fn leave_behind(sandbox: &Sandbox) -> Tree {
    let before = Tree::of(&sandbox.prefix);
    let status = child::command(sandbox, &[], "begin, upgrade, raise 9").output().unwrap().status;
    assert_eq!(status.signal(), Some(9));
    write_tree(&sandbox.site, [("mine/work.py", "my work")]);
    before
}

#[test]
fn a_kill_while_saving_changing_or_restoring_loses_nothing() {
    if !has_strace() {
        return;
    }
    let before = |sandbox: &Sandbox| Tree::of(&sandbox.prefix);
    let check = |sandbox: &Sandbox, before: Tree, _, when: &str| {
        recover(sandbox).without_set_aside().assert_same(&before, when);
    };
    assert!(at_each_call(CHANGES, "signal=KILL", "begin, upgrade, restore", before, check) > 60);
}

#[test]
fn a_kill_while_recovering_loses_nothing() {
    if !has_strace() {
        return;
    }
    let check = |sandbox: &Sandbox, before: Tree, _, when: &str| {
        let after = recover(sandbox);
        assert!(after.has_content("my work"), "{when}");
        after.without_set_aside().assert_same(&before, when);
    };
    assert!(at_each_call(CHANGES, "signal=KILL", "recover", leave_behind, check) > 40);
}

#[test]
fn a_kill_while_keeping_leaves_the_old_state_or_the_new() {
    if !has_strace() {
        return;
    }
    let before = |sandbox: &Sandbox| Tree::of(&sandbox.prefix);
    let check = |sandbox: &Sandbox, before: Tree, status: ExitStatus, when: &str| {
        let after = recover(sandbox).without_set_aside();
        if after != before || status.success() {
            let expected = Sandbox::fake();
            upgrade_by_hand(&expected.prefix);
            let mut changes = Tree::of(&expected.prefix).differences(&after);
            // The two environments' files differ in their times.
            let read = |root: &Sandbox, path: &str| fs::read(root.prefix.join(path)).ok();
            changes.retain(|path| {
                read(sandbox, path).is_none_or(|text| Some(text) != read(&expected, path))
            });
            assert_eq!(changes, [""; 0], "{when}");
        }
    };
    let calls = "syncfs ?rename ?renameat ?unlink unlinkat ?rmdir";
    assert!(at_each_call(calls, "signal=KILL", "begin, upgrade, keep", before, check) > 15);
}

#[test]
fn a_full_disk_while_saving_changes_nothing() {
    if !has_strace() {
        return;
    }
    let before = |sandbox: &Sandbox| Tree::of(&sandbox.prefix);
    let check = |sandbox: &Sandbox, before: Tree, status: ExitStatus, when: &str| {
        assert!(matches!(status.code(), Some(0 | FAILED)), "{when}");
        recover(sandbox).assert_same(&before, when);
    };
    assert!(at_each_call(ALLOCATIONS, "error=ENOSPC", "begin, keep", before, check) > 10);
}

#[test]
fn a_restore_that_fails_can_be_repeated() {
    if !has_strace() {
        return;
    }
    let check = |sandbox: &Sandbox, before: Tree, status: ExitStatus, when: &str| {
        assert!(matches!(status.code(), Some(0 | FAILED)), "{when}");
        let after = recover(sandbox);
        assert!(after.has_content("my work"), "{when}");
        after.without_set_aside().assert_same(&before, when);
    };
    assert!(at_each_call(ALLOCATIONS, "error=ENOSPC", "recover", leave_behind, check) > 10);
}

#[test]
fn files_that_cannot_be_linked_are_copied() {
    if !has_strace() {
        return;
    }
    let sandbox = Sandbox::fake();
    let before = Tree::of(&sandbox.prefix);
    let strace = ["strace", "-f", "-otrace", "-einject=linkat:error=EPERM"];
    child::command(&sandbox, &strace, "begin, upgrade, raise 9").output().unwrap();
    fs::write(sandbox.site.join("~ld/large.so"), "overwritten").unwrap();
    recover(&sandbox).without_set_aside().assert_same(&before, "without links");
}

#[test]
fn what_was_left_behind_must_be_settled_first() {
    let sandbox = Sandbox::fake();
    leave_behind(&sandbox);
    assert!(matches!(sandbox.environment().begin(), Err(Error::Unfinished { .. })));
    let earlier = sandbox.left_behind().unwrap();
    assert!(earlier.saved_at() <= sandbox.site.metadata().unwrap().modified().unwrap());
    earlier.discard().unwrap();
    assert!(sandbox.site.join("new.dist-info").exists());
    assert!(!sandbox.prefix.join(".cuready-undo").exists());
}

#[test]
fn a_package_that_the_user_installed_after_the_kill_is_set_aside() {
    let sandbox = Sandbox::fake();
    let before = leave_behind(&sandbox);
    write_tree(&sandbox.site, [("built.so", "built"), ("built.dist-info/RECORD", "built.so,,")]);
    let folder = sandbox.left_behind().unwrap().restore().unwrap().set_aside.unwrap();
    assert_eq!(fs::read(folder.join("1").join(SITE).join("built.so")).unwrap(), b"built");
    Tree::of(&sandbox.prefix).without_set_aside().assert_same(&before, "after the restore");
}

#[test]
fn a_damaged_manifest_changes_nothing() {
    let sandbox = Sandbox::fake();
    leave_behind(&sandbox);
    drop(sandbox.left_behind());
    let outside = r#"{"format":1,"roots":["../other"],"entries":[]}"#;
    for text in ["{", outside, r#"{"format":2,"roots":["bin"],"entries":[]}"#] {
        fs::write(sandbox.prefix.join(".cuready-undo/saved/manifest.json"), text).unwrap();
        let before = Tree::of(&sandbox.root);
        let result = sandbox.left_behind().unwrap().restore();
        assert!(matches!(result, Err(Error::BadManifest { .. })), "{text}");
        Tree::of(&sandbox.root).assert_same(&before, text);
    }
}

/// Gives the environment a pip that is this shell script.
fn fake_pip(sandbox: &Sandbox, script: &str) {
    let script = format!("#!/bin/sh\ncase \"$*\" in *'config list') exit ;; esac\n{script}\n");
    write_tree(&sandbox.site, [("pip/__main__.py", "")]);
    write_tree(&sandbox.prefix, [("bin/python", script)]);
    set_mode(&sandbox.prefix.join("bin/python"), 0o755);
}

#[test]
fn a_signal_stops_the_installer_and_its_helpers_and_restores() {
    for name in ["INT", "TERM", "HUP", "QUIT"] {
        let sandbox = Sandbox::fake();
        // The output ends only when the helper, which ignores SIGINT, has been killed too.
        fake_pip(&sandbox, &format!("rm -r env/lib; sleep 600 & kill -{name} $PPID; wait"));
        let before = Tree::of(&sandbox.prefix);
        let script = "begin, pip install demo 2, keep";
        let output = child::command(&sandbox, &["--default-signal"], script).output().unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stderr),
            format!("error: stopped by SIG{name}\n")
        );
        Tree::of(&sandbox.prefix).assert_same(&before, name);
    }
}

#[test]
fn signals_act_as_usual_afterwards_and_ignored_ones_stay_ignored() {
    let sandbox = Sandbox::fake();
    let script = "begin, raise 1, check, keep, touch reached, raise 15";
    let status = child::command(&sandbox, &["nohup"], script).output().unwrap().status;
    assert!(sandbox.root.join("reached").exists());
    assert_eq!(status.signal(), Some(15));
}

#[test]
fn an_installer_that_outlives_cuready_keeps_the_lock() {
    let sandbox = Sandbox::fake();
    fake_pip(&sandbox, "rm env/bin/tool; echo $$; exec sleep 600");
    let before = Tree::of(&sandbox.prefix);
    let mut command = child::command(&sandbox, &[], "begin, pip install demo 2");
    let mut cuready = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(cuready.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    cuready.kill().unwrap();
    cuready.wait().unwrap();

    let (found, begun) = (sandbox.environment().interrupted(), sandbox.environment().begin());
    kill_process(Pid::from_raw(line.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    assert!(matches!(found, Ok(Some(Interruption::InProgress))));
    assert!(matches!(begun, Err(Error::InProgress { .. })));
    recover(&sandbox).assert_same(&before, "after the installer ended");
}
