//! The one search for installed CUDA toolkits. The host check, `repair` and the runtime all use it.

use std::cmp::Reverse;
use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use cuready_catalogue::releases::release_numbers;
use cuready_model::host::TOOLKIT_VARIABLES;

/// Where NVIDIA's installers put the toolkit, and where Arch Linux does.
const CONVENTIONAL_FOLDERS: [&str; 2] = ["/usr/local/cuda", "/opt/cuda"];

/// A folder that may hold a toolkit, with `bin` and `lib64` or `lib` below it. It need not exist.
#[derive(Debug)]
pub struct ToolkitFolder {
    /// The folder's path.
    pub path: PathBuf,
    /// Why the folder is searched.
    pub reason: Reason,
}

/// Why a folder is searched for a toolkit. The variants are in the order of the search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The user has named the folder in this variable.
    Variable(&'static str),
    /// The folder is the active conda environment.
    Conda,
    /// Installers put the toolkit in the folder.
    Conventional,
    /// The folder belongs to one of NVIDIA's Python packages, or to Triton's.
    PythonPackage,
}

/// The folders to search, best first. Python packages are looked for in `site_packages`.
pub fn folders(site_packages: &[PathBuf]) -> Vec<ToolkitFolder> {
    let variables = TOOLKIT_VARIABLES.map(|name| (name, Reason::Variable(name)));
    let named = variables.into_iter().chain([("CONDA_PREFIX", Reason::Conda)]);
    let named = named.filter_map(|(name, reason)| {
        Some((env::var_os(name).filter(|value| !value.is_empty())?.into(), reason))
    });
    let conventional = match cfg!(windows) {
        true => versions_in_program_files("NVIDIA GPU Computing Toolkit/CUDA"),
        false => CONVENTIONAL_FOLDERS.map(PathBuf::from).into(),
    };
    let conventional = conventional.into_iter().map(|path| (path, Reason::Conventional));
    let packages = site_packages.iter().flat_map(|site| {
        children(&site.join("nvidia")).chain([site.join("triton/backends/nvidia")])
    });
    (named.chain(conventional).chain(packages.map(|path| (path, Reason::PythonPackage))))
        .map(|(path, reason)| ToolkitFolder { path, reason })
        .collect()
}

/// The folders such as `v12.8` that NVIDIA's installers for Windows make in this one, newest first.
fn versions_in_program_files(parent: &str) -> Vec<PathBuf> {
    let parent = env::var_os("ProgramFiles").map(|programs| Path::new(&programs).join(parent));
    let mut folders: Vec<_> = parent.iter().flat_map(|parent| children(parent)).collect();
    let version =
        |folder: &Path| Some(release_numbers(folder.file_name()?.to_str()?.strip_prefix('v')?));
    folders.sort_by_cached_key(|folder| Reverse(version(folder)));
    folders
}

pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folder that the user has named as the toolkit. Build systems take their nvcc from it.
pub fn named_folder() -> Option<PathBuf> {
    let mut folders = folders(&[]).into_iter();
    Some(folders.find(|folder| matches!(folder.reason, Reason::Variable(_)))?.path)
}

/// The folders that may hold a toolkit's libraries, best first.
pub fn library_folders() -> impl Iterator<Item = PathBuf> {
    // From CUDA 13 on, the DLLs are in a folder below the programs.
    let names = if cfg!(windows) { ["bin", "bin/x64"] } else { ["lib64", "lib"] };
    let of_toolkits =
        folders(&[]).into_iter().flat_map(move |folder| names.map(|name| folder.path.join(name)));
    // cuDNN's installer makes a folder for each release of CUDA, such as `v9.8\bin\12.8`, and adds none to `PATH`.
    let cudnn = if cfg!(windows) { versions_in_program_files("NVIDIA/CUDNN") } else { Vec::new() };
    let of_cudnn = cudnn.into_iter().flat_map(|folder| children(&folder.join("bin")));
    of_toolkits.chain(of_cudnn.flat_map(|folder| [folder.join("x64"), folder]))
}

/// The real path of each installed copy of a toolkit's program, such as `ptxas`, best first.
pub fn programs(name: &str, site_packages: &[PathBuf]) -> Vec<PathBuf> {
    let on_path = cuready_loader::on_path(name).map(|path| (path.into(), "it is on PATH".into()));
    // An active conda environment has its programs on PATH, which decides their rank.
    let toolkits =
        folders(site_packages).into_iter().filter(|folder| folder.reason != Reason::Conda);
    let in_toolkits = toolkits.map(|folder| {
        (folder.path.join(format!("bin/{name}{EXE_SUFFIX}")), folder.reason.to_string())
    });
    let mut found = Vec::new();
    for (path, reason) in on_path.into_iter().chain(in_toolkits) {
        if let Some(real) = path.canonicalize().ok().filter(|real| !found.contains(real)) {
            tracing::debug!(path = ?real, searched_because = reason, "found {name}");
            found.push(real);
        }
    }
    found
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "{name} names its toolkit"),
            Self::Conda => f.write_str("it is in the active conda environment"),
            Self::Conventional => f.write_str("installers put the toolkit there"),
            Self::PythonPackage => f.write_str("it is in a Python package"),
        }
    }
}
