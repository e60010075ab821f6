//! Which environments belong to a project with a lock file.

use std::path::{Path, PathBuf};
use std::process::Command;

use cuready_apply::ProjectTool::{Pdm, Pipenv, Pixi, Poetry, Uv};
use cuready_apply::{LockedProject, ProjectTool};
use cuready_fixtures::write_tree;

use crate::child;
use crate::support::{SITE, Sandbox, succeed};

/// Makes the folder `project`, with these empty files.
fn project(sandbox: &Sandbox, files: &[&str]) -> PathBuf {
    write_tree(&sandbox.root.join("project"), files.iter().map(|name| (name, "")));
    sandbox.root.join("project")
}

fn tool(prefix: &Path, working_folder: &Path) -> Option<ProjectTool> {
    LockedProject::of(&prefix.join("bin/python"), working_folder).map(|project| project.tool)
}

#[test]
fn an_environment_inside_its_project_is_found_from_anywhere() {
    for (tool, manifest, lock, prefix) in [
        (Uv, "pyproject.toml", "uv.lock", ".venv"),
        (Poetry, "pyproject.toml", "poetry.lock", ".venv"),
        (Pdm, "pyproject.toml", "pdm.lock", ".venv"),
        (Pipenv, "Pipfile", "Pipfile.lock", ".venv"),
        (Pixi, "pixi.toml", "pixi.lock", ".pixi/envs/default"),
    ] {
        let sandbox = Sandbox::empty();
        let folder = project(&sandbox, &[manifest, lock, &format!("{prefix}/pyvenv.cfg")]);
        assert_eq!(
            LockedProject::of(&folder.join(prefix).join("bin/python"), Path::new("/")),
            Some(LockedProject { tool, manifest: folder.join(manifest), lock: folder.join(lock) })
        );
    }
}

#[test]
fn another_environment_or_a_project_without_a_lock_is_free() {
    let sandbox = Sandbox::fake();
    let folder = project(&sandbox, &["pyproject.toml", ".venv/pyvenv.cfg", "other/pyvenv.cfg"]);
    assert_eq!(tool(&folder.join(".venv"), &folder), None);
    project(&sandbox, &["uv.lock", "poetry.lock", "pdm.lock"]);
    assert_eq!(tool(&folder.join("other"), &folder), None);
    assert_eq!(tool(&sandbox.prefix, &folder), None);
}

#[test]
fn an_environment_outside_its_project_is_found_by_what_links_them() {
    let sandbox = Sandbox::fake();
    let folder = project(&sandbox, &["pyproject.toml", "pdm.lock", "Pipfile", "Pipfile.lock"]);
    write_tree(&folder, [(".pdm-python", format!("{}/bin/python", sandbox.prefix.display()))]);
    assert_eq!(tool(&sandbox.prefix, &folder.join("src")), Some(Pdm));

    let sandbox = Sandbox::fake();
    write_tree(&sandbox.prefix, [(".project", folder.to_str().unwrap())]);
    assert_eq!(tool(&sandbox.prefix, Path::new("/")), Some(Pipenv));

    let sandbox = Sandbox::fake();
    project(&sandbox, &["../pyproject.toml", "../uv.lock"]);
    let output =
        child::command(&sandbox, &[], "project").env("UV_PROJECT_ENVIRONMENT", "env").output();
    assert_eq!(output.unwrap().stderr, b"uv\n");
}

#[test]
fn poetrys_environment_is_known_by_the_hash_in_its_name() {
    let sandbox = Sandbox::empty();
    let folder = project(&sandbox, &["pyproject.toml", "poetry.lock"]);
    let code = "import base64, hashlib, sys\n\
        digest = hashlib.sha256(sys.argv[1].encode()).digest()\n\
        print(f'project-{base64.urlsafe_b64encode(digest).decode()[:8]}-py3.12', end='')";
    let prefix =
        sandbox.root.join(succeed(Command::new("python3").args(["-c", code]).arg(&folder)));
    write_tree(&prefix, [("pyvenv.cfg", "")]);
    assert_eq!(tool(&prefix, &folder), Some(Poetry));
    assert_eq!(tool(&prefix, Path::new("/")), None);
    write_tree(&prefix.join(SITE), [("project.pth", format!("{}/src\n", folder.display()))]);
    assert_eq!(tool(&prefix, Path::new("/")), Some(Poetry));
}
