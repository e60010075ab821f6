//! Finds the project whose next sync would undo a change to an environment.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use sha2::{Digest, Sha256};

use crate::layout::{self, children, name_of};

/// A project that makes an environment match a lock file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockedProject {
    /// What manages it.
    pub tool: ProjectTool,
    /// The file in which the user lists its dependencies.
    pub manifest: PathBuf,
    /// Its lock file.
    pub lock: PathBuf,
}

/// A tool that manages projects. It is displayed as its command's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProjectTool {
    /// uv.
    Uv,
    /// Poetry.
    Poetry,
    /// PDM.
    Pdm,
    /// Pipenv.
    Pipenv,
    /// pixi.
    Pixi,
}

impl fmt::Display for ProjectTool {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Uv => "uv",
            Self::Poetry => "poetry",
            Self::Pdm => "pdm",
            Self::Pipenv => "pipenv",
            Self::Pixi => "pixi",
        })
    }
}

impl LockedProject {
    /// The project that manages the environment of `python`, which need not be writable. It is
    /// looked for where the environment points to, and in `working_folder` and above.
    pub fn of(python: &Path, working_folder: &Path) -> Option<Self> {
        use ProjectTool::{Pdm, Pipenv, Pixi, Poetry, Uv};
        let prefix = layout::prefix_of(python)?;
        // A project that has moved from one tool to another can have both lock files.
        let tools = match layout::is_made_by_uv(&prefix) {
            true => [Pixi, Uv, Poetry, Pdm, Pipenv],
            false => [Pixi, Poetry, Pdm, Pipenv, Uv],
        };
        let mut starts = vec![prefix.clone(), working_folder.to_owned()];
        starts.extend(std::path::absolute(python));
        starts.extend(pipenv_project(&prefix).into_iter().chain(pixi_project(&prefix)));
        starts.extend(editable_folders(&prefix));
        let folders = starts.iter().flat_map(|start| start.ancestors());
        folders.filter_map(|folder| folder.canonicalize().ok()).find_map(|folder| {
            let mut projects = tools.iter().filter_map(|tool| Self::in_folder(*tool, &folder));
            projects.find(|project| project.tool.manages(&folder, &prefix))
        })
    }

    fn in_folder(tool: ProjectTool, folder: &Path) -> Option<Self> {
        let (manifests, lock): (&[_], _) = match tool {
            ProjectTool::Uv => (&["pyproject.toml"], "uv.lock"),
            ProjectTool::Poetry => (&["pyproject.toml"], "poetry.lock"),
            ProjectTool::Pdm => (&["pyproject.toml"], "pdm.lock"),
            ProjectTool::Pipenv => (&["Pipfile"], "Pipfile.lock"),
            ProjectTool::Pixi => (&["pixi.toml", "pyproject.toml"], "pixi.lock"),
        };
        let existing = |name: &&str| Some(folder.join(name)).filter(|path| path.is_file());
        Some(Self { tool, lock: existing(&lock)?, manifest: manifests.iter().find_map(existing)? })
    }
}

impl ProjectTool {
    /// Whether this tool uses the environment at `prefix` for the project in `folder`.
    fn manages(self, folder: &Path, prefix: &Path) -> bool {
        let leads = |from: &Path, to: &Path| from.canonicalize().is_ok_and(|real| real == to);
        let is_in_project = leads(&folder.join(".venv"), prefix);
        match self {
            Self::Uv => {
                let chosen = env::var_os("UV_PROJECT_ENVIRONMENT");
                is_in_project || chosen.is_some_and(|path| leads(&folder.join(path), prefix))
            }
            Self::Poetry => is_in_project || name_of(prefix).contains(&poetry_mark(folder)),
            Self::Pdm => {
                let python = path_in(&folder.join(".pdm-python"));
                let chosen = python.and_then(|python| layout::prefix_of(&folder.join(python)));
                is_in_project || chosen.is_some_and(|chosen| chosen == prefix)
            }
            Self::Pipenv => {
                is_in_project || pipenv_project(prefix).is_some_and(|path| leads(&path, folder))
            }
            Self::Pixi => {
                leads(&folder.join(".pixi/envs").join(name_of(prefix)), prefix)
                    || pixi_project(prefix).is_some_and(|path| leads(&path, folder))
            }
        }
    }
}

/// Poetry names an environment `NAME-HASH-py3.12`, with a hash of the project's path.
fn poetry_mark(folder: &Path) -> String {
    let hash = URL_SAFE.encode(Sha256::digest(folder.as_os_str().as_encoded_bytes()));
    format!("-{}-py", &hash[..8])
}

fn pipenv_project(prefix: &Path) -> Option<PathBuf> {
    path_in(&prefix.join(".project"))
}

fn pixi_project(prefix: &Path) -> Option<PathBuf> {
    let json = fs::read(prefix.join("conda-meta/pixi")).ok()?;
    let note: serde_json::Value = serde_json::from_slice(&json).ok()?;
    Path::new(note["manifest_path"].as_str()?).parent().map(Path::to_owned)
}

/// The folders that `.pth` files name. A project installs itself with one.
fn editable_folders(prefix: &Path) -> Vec<PathBuf> {
    let files =
        layout::site_packages(prefix).into_iter().flat_map(|site| children(&site)).flatten();
    let files = files.filter(|file| name_of(file).ends_with(".pth"));
    files.filter_map(|file| path_in(&file)).filter(|path| path.is_absolute()).collect()
}

/// The path on a file's first line.
fn path_in(file: &Path) -> Option<PathBuf> {
    Some(fs::read_to_string(file).ok()?.lines().next()?.trim().into())
}
