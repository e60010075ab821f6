//! Why a command could not do its job. These end it with status 2.

use std::io;
use std::path::{Path, PathBuf};

use cuready_diagnose::chosen_gpu::ChoiceError;
use cuready_model::snapshot_file::ParseError;

pub const INSTALL_UV: &str = "install it with `pip install uv`";

pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. What to do about it is in [`Error::hint`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{}: cannot be written: {source}", path.display())]
    Write { path: PathBuf, source: Box<Self> },
    #[error("{}: {source}", path.display())]
    Snapshot { path: PathBuf, source: ParseError },
    #[error("{}: this is too large to be a snapshot", .0.display())]
    HugeSnapshot(PathBuf),
    #[error("diff needs at least two snapshots")]
    TooFewSnapshots,
    #[error("--root reads the files of a Linux system, and cannot be used on Windows")]
    RootOnWindows,
    #[error("{}: --root is not a folder", .0.display())]
    RootNotAFolder(PathBuf),
    #[error("--require needs a TARGET")]
    RequireWithoutTarget,
    #[error("{}: {source}", path.display())]
    Environment { path: PathBuf, source: cuready_scan::NotAnEnvironment },
    #[error("no Python environment is active, and no Python is on PATH")]
    NoEnvironment,
    #[error("--prove runs the jobs of installed Python packages, and no target is one")]
    NothingToProve,
    #[error("--prove needs the environment's Python, and none was found")]
    NoInterpreter,
    #[error("cannot run jobs with {python}: {source}")]
    Jobs { python: String, source: io::Error },
    #[error("{0}: only `cuready scan` and `cuready check` read from the network")]
    RemoteTarget(String),
    #[error("- stands for standard input, which is a terminal")]
    TerminalInput,
    #[error("{package}: {source}")]
    Index { package: String, source: cuready_index::Error },
    #[error(transparent)]
    Manifest(#[from] cuready_manifest::Error),
    #[error("{}: it allows no Python that is known: {allowed}", path.display())]
    NoPythonAllowed { path: PathBuf, allowed: String },
    #[error("{}: it does not allow the Python that --python names, only {allowed}", path.display())]
    PythonNotAllowed { path: PathBuf, allowed: String },
    #[error("{}: it asks for no package that has a wheel or is on an index", .0.display())]
    NothingToFind(PathBuf),
    #[error("{0} is a file's name, and not a package's")]
    FileAsPackage(String),
    #[error(transparent)]
    Resolve(#[from] cuready_resolve::Error),
    #[error(transparent)]
    Refused(#[from] cuready_apply::Refusal),
    #[error(transparent)]
    Apply(#[from] cuready_apply::Error),
    #[error(transparent)]
    GpuNotNamed(#[from] ChoiceError),
    #[error("cannot run the probe process: {0}")]
    Probe(io::Error),
    #[error("this command is for cuready's own use")]
    InternalCommand,
    #[error("cannot wait for {program}: {source}")]
    Wait { program: String, source: io::Error },
    #[error("there is no process {0}")]
    NoSuchProcess(u32),
    #[error("process {0}: only its owner and root may read it")]
    ForeignProcess(u32),
    #[error("process {pid}: {source}")]
    Process { pid: u32, source: io::Error },
    #[error("{}: not a regular file", .0.display())]
    InputNotAFile(PathBuf),
    #[error("{}: that is the input, which is never changed", .0.display())]
    OutputIsInput(PathBuf),
    #[error("{}: it exists, and is not a regular file", .0.display())]
    OutputNotAFile(PathBuf),
    #[error("{}: its folder does not exist", .0.display())]
    OutputHasNoFolder(PathBuf),
    #[error("the repaired copy cannot be read back: {0}")]
    CopyUnreadable(String),
    #[error("the repaired copy does not run as planned; did the input change meanwhile?")]
    CopyStillFails,
    #[error(transparent)]
    Repair(#[from] cuready_repair::RepairError),
    /// An error whose own message names its file.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// For `map_err`: an I/O error about this file.
    pub fn in_file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::File { path: path.to_owned(), source }
    }

    /// For `map_err`: an error that kept this file from being written.
    pub fn writing<E: Into<Self>>(path: &Path) -> impl FnOnce(E) -> Self {
        |source| Self::Write { path: path.to_owned(), source: Box::new(source.into()) }
    }

    /// What the user can do, where the message does not make that plain.
    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::Snapshot { source: ParseError::OtherJson, .. } => {
                "`cuready snapshot -o FILE` writes a snapshot"
            }
            Self::Snapshot { source: ParseError::NewerFormat(_), .. } => "upgrade cuready",
            Self::Environment { .. } | Self::NoEnvironment | Self::NoInterpreter => {
                "give --env the environment's folder or its python; a package's name comes before --env"
            }
            Self::NothingToProve => "to try a program of your own, use `cuready run -- PROGRAM`",
            Self::Resolve(cuready_resolve::Error::NoUv) => INSTALL_UV,
            Self::Refused(cuready_apply::Refusal::SystemPython { .. }) => {
                "make an environment with `python -m venv .venv`, or run the command that `cuready fix` prints yourself"
            }
            Self::NothingToFind(_) => "to choose a project's extras, write pyproject.toml[EXTRA]",
            Self::FileAsPackage(_) => "put -r before it",
            Self::RemoteTarget(_) => "download it first",
            Self::TerminalInput => "pipe a file into cuready, or name the file",
            Self::GpuNotNamed(ChoiceError::NoGpu) => {
                "name one with --gpu, or run `cuready check` to learn why none answers"
            }
            Self::GpuNotNamed(ChoiceError::SeveralKinds(_)) => "name one with --gpu",
            Self::InputNotAFile(_) => "for a folder, `cuready scan` names the files to repair",
            _ => return None,
        })
    }
}
