//! Which environments, installers and actions are accepted.

use std::fs;
use std::os::unix::fs::symlink;

use cuready_apply::{Environment, Error, Interruption, Refusal};
use cuready_finding::Installer::{Apt, Conda, Pip, Uv};
use cuready_finding::{Action, Install, Requirement};
use cuready_fixtures::write_tree;

use crate::child;
use crate::support::{Sandbox, install, set_mode, skip, succeed};

#[test]
fn a_system_python_is_refused() {
    let sandbox = Sandbox::fake();
    fs::remove_file(sandbox.prefix.join("pyvenv.cfg")).unwrap();
    let result = Environment::of(&sandbox.prefix.join("bin/python"));
    assert!(matches!(result, Err(Refusal::SystemPython { .. })));
}

#[test]
fn a_read_only_environment_is_refused() {
    if rustix::process::geteuid().is_root() {
        return skip("root can write to any folder");
    }
    let sandbox = Sandbox::fake();
    set_mode(&sandbox.site, 0o555);
    let result = Environment::of(&sandbox.prefix);
    set_mode(&sandbox.site, 0o755);
    assert!(matches!(result, Err(Refusal::NotWritable { folder }) if folder == sandbox.site));
}

#[test]
fn only_one_transaction_runs_at_a_time() {
    let sandbox = Sandbox::fake();
    let environment = sandbox.environment();
    let transaction = environment.begin().unwrap();
    assert!(matches!(environment.begin(), Err(Error::InProgress { .. })));
    assert!(matches!(environment.interrupted(), Ok(Some(Interruption::InProgress))));
    transaction.keep().unwrap();
    assert!(matches!(environment.interrupted(), Ok(None)));
}

#[test]
fn the_installer_is_the_environments_own() {
    let sandbox = Sandbox::fake();
    write_tree(&sandbox.root, [("uv", "")]);
    set_mode(&sandbox.root.join("uv"), 0o755);
    let environment = sandbox.environment().with_fallback_uv(Some(sandbox.root.join("uv")));
    let kinds =
        || [None, Some(Pip), Some(Uv)].map(|wish| environment.installer(wish).unwrap().kind());
    assert_eq!(kinds(), [Uv, Uv, Uv]);
    write_tree(&sandbox.site, [("pip/__main__.py", "")]);
    assert_eq!(kinds(), [Pip, Pip, Uv]);
    write_tree(&sandbox.prefix, [("pyvenv.cfg", "uv = 0.9.0\n")]);
    assert_eq!(kinds(), [Uv, Pip, Uv]);
    write_tree(&sandbox.site, [("../EXTERNALLY-MANAGED", "")]);
    assert!(matches!(environment.installer(None), Err(Error::ExternallyManaged { .. })));
}

#[test]
fn conda_is_aimed_at_the_environment() {
    let sandbox = Sandbox::fake();
    write_tree(&sandbox.prefix, [("conda-meta/history", "# cmd: /gone/micromamba create\n")]);
    for name in ["conda", "micromamba"] {
        write_tree(&sandbox.root, [(name, format!("#!/bin/sh\necho {name} \"$@\" >>calls\n"))]);
        set_mode(&sandbox.root.join(name), 0o755);
    }
    let script = "begin, conda remove cpuonly, conda install cudnn 9.1, keep";
    let mut command = child::command(&sandbox, &[], script);
    succeed(command.env("CONDA_EXE", "./conda").env("MAMBA_EXE", "./micromamba"));
    let calls = fs::read_to_string(sandbox.root.join("calls")).unwrap();
    assert_eq!(
        calls.replace(sandbox.prefix.to_str().unwrap(), "ENV"),
        "micromamba remove --yes --prefix ENV cpuonly\n\
         micromamba install --channel conda-forge --yes --prefix ENV cudnn=9.1\n"
    );
}

#[test]
fn only_wheels_and_conda_packages_are_changed_and_only_by_name() {
    let sandbox = Sandbox::fake();
    let mut transaction = sandbox.environment().begin().unwrap();
    let from_source = Install { from_source: true, ..Install::new(Pip, [Requirement::any("a")]) };
    for action in [
        Action::shell("true"),
        Action::Install(from_source),
        install(Apt, "a", "1"),
        install(Conda, "a", "1"),
        install(Pip, "./a", "1"),
        Action::Uninstall { installer: Pip, packages: vec!["--requirement=all".to_owned()] },
    ] {
        assert!(matches!(transaction.run(&action), Err(Error::Unsupported { .. })), "{action:?}");
    }
}

#[test]
fn a_package_is_not_installed_over_a_link_to_the_users_checkout() {
    let sandbox = Sandbox::fake();
    write_tree(&sandbox.root, [("checkout/__init__.py", "")]);
    write_tree(&sandbox.site, [("pip/__main__.py", "")]);
    symlink(sandbox.root.join("checkout"), sandbox.site.join("onnxruntime")).unwrap();
    let mut transaction = sandbox.environment().begin().unwrap();
    let mut is_refused =
        |name| matches!(transaction.run(&install(Pip, name, "1")), Err(Error::LeadsOutside { .. }));
    assert!(is_refused("onnxruntime") && is_refused("onnxruntime-gpu") && !is_refused("onnx"));
}
