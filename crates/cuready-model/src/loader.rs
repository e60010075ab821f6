//! The dynamic loader's search for a library: which file it picks, why, and which others that file shadows.

use std::fmt;

use cuready_arch::DriverVersion;
use serde::{Deserialize, Serialize};

use crate::path::{dll_stem, file_name, folder_of};

/// The search for one library.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lookup {
    /// The name that was asked for, such as `libcudart.so.12`.
    pub name: String,
    /// The file that lists it as needed; `None` if it is opened at run time.
    pub needed_by: Option<String>,
    /// Whether that file imports it with a delay, so that Windows loads it only at its first call.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_delayed: bool,
    /// The file at which the search stops. If it has a flaw, loading fails.
    pub winner: Option<Candidate>,
    /// The files that come before the winner, and that the loader skips because of a flaw.
    pub skipped: Vec<Candidate>,
    /// The other files of that name, which the loader would find after the winner.
    pub shadowed: Vec<Candidate>,
}

/// A file with the name that was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// Where the loader looks.
    pub path: String,
    /// The file behind that name.
    pub real_path: String,
    /// Why the loader looks there.
    pub source: Source,
    /// Its version, from its name, its Python distribution, or a DLL's own record of it.
    pub version: Option<String>,
    /// Why it cannot be loaded.
    pub flaw: Option<Flaw>,
    /// For a libcuda, the older driver branches that its forward-compatibility note lists as
    /// supported. The note does not prove that the file is from a `cuda-compat` package, because a
    /// driver's own libcuda is the same file.
    pub compat_branches: Option<Vec<u32>>,
}

/// A step of the search, in the loader's order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// `LD_PRELOAD` or `/etc/ld.so.preload`.
    Preload,
    /// The name is a path.
    Path,
    /// The `DT_RPATH` of this file.
    Rpath(String),
    /// `LD_LIBRARY_PATH`.
    LibraryPath,
    /// The `DT_RUNPATH` of this file.
    Runpath(String),
    /// `/etc/ld.so.cache`.
    Cache,
    /// A folder built into the loader.
    Default,
    /// A step of Windows' search for a DLL.
    Dll(DllFolder),
}

/// The folders in which Windows looks for a DLL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DllFolder {
    /// The folder of the library that is being loaded, and that needs this one.
    Library,
    /// The folder of the process's program.
    Program,
    /// A folder that the process has added, as with Python's `os.add_dll_directory`.
    Added,
    /// `System32`, or the Windows folder above it.
    System,
    /// The working folder.
    Working,
    /// A folder on `PATH`.
    Path,
}

/// Why a file cannot be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flaw {
    /// It is for another processor or word size.
    Architecture,
    /// This user may not read it.
    Unreadable,
    /// It is a link to nothing.
    Dangling,
    /// It is not a whole ELF file or DLL. Only this flaw ends the search.
    Damaged,
}

impl Lookup {
    /// The file that gets loaded.
    pub fn loaded(&self) -> Option<&Candidate> {
        self.winner.as_ref().filter(|winner| winner.flaw.is_none())
    }

    /// A line for each file of that name that cannot be loaded.
    pub fn flaws(&self) -> impl Iterator<Item = String> {
        let files = self.skipped.iter().chain(&self.winner);
        files.filter_map(|file| Some(format!("{} {}", file.path, file.flaw_in_words()?)))
    }

    /// The copy that a file's own search path names, where the environment puts another first.
    pub fn displaced(&self) -> Option<&Candidate> {
        let is_imposed = self.loaded()?.source.is_users();
        self.shadowed.iter().find(|copy| copy.source.is_own()).filter(|_| is_imposed)
    }
}

impl Source {
    /// Whether this step is a search path inside a program or a library: an RPATH or a RUNPATH.
    pub fn is_own(&self) -> bool {
        matches!(self, Self::Rpath(_) | Self::Runpath(_))
    }

    /// Whether this step is one of the user's environment variables.
    pub fn is_users(&self) -> bool {
        matches!(self, Self::LibraryPath | Self::Preload | Self::Dll(DllFolder::Path))
    }
}

impl Candidate {
    /// The folder in which the loader finds it.
    pub fn folder(&self) -> &str {
        folder_of(&self.path)
    }

    /// Why it cannot be loaded, as the rest of a sentence that starts with its path.
    pub fn flaw_in_words(&self) -> Option<&'static str> {
        Some(match self.flaw? {
            Flaw::Architecture => "is for another architecture",
            Flaw::Unreadable => "may not be read by this user",
            Flaw::Dangling => "leads to no file",
            Flaw::Damaged if dll_stem(&self.path).is_some() => "is not a whole DLL",
            Flaw::Damaged => "is not a whole ELF library",
        })
    }

    /// Its version, for one of the driver's own libraries.
    pub fn driver_version(&self) -> Option<DriverVersion> {
        DriverVersion::parse(self.version.as_deref()?)
    }

    /// Whether the file is one of the toolkit's stubs, which are for linking and do nothing at run time.
    pub fn is_stub(&self) -> bool {
        folder_of(&self.real_path).ends_with("/stubs")
    }

    /// Whether it is in a folder of forward-compatibility libraries.
    pub fn is_compat(&self) -> bool {
        [&self.path, &self.real_path].iter().any(|path| path.contains("/compat/"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Preload => f.write_str("LD_PRELOAD or ld.so.preload"),
            Self::Path => f.write_str("its full path"),
            Self::Rpath(owner) => write!(f, "the RPATH of {}", file_name(owner)),
            Self::LibraryPath => f.write_str("LD_LIBRARY_PATH"),
            Self::Runpath(owner) => write!(f, "the RUNPATH of {}", file_name(owner)),
            Self::Cache => f.write_str("ld.so.cache"),
            Self::Default => f.write_str("a default folder"),
            Self::Dll(folder) => f.write_str(match folder {
                DllFolder::Library => "the folder of the library that loads it",
                DllFolder::Program => "the program's folder",
                DllFolder::Added => "a folder that its package adds to the search",
                DllFolder::System => "Windows' own folders",
                DllFolder::Working => "the working folder",
                DllFolder::Path => "PATH",
            }),
        }
    }
}
