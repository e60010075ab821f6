//! The CUDA libraries of an environment, a program or a process.

use std::collections::BTreeMap;

use cuready_catalogue::libraries::is_driver_library;
use cuready_model::loader::{Candidate, DllFolder, Lookup, Source};
use cuready_model::path::file_name;
use schemars::JsonSchema;
use serde::Serialize;

/// What `which` was asked about. With neither `program` nor `pid`, it is this environment.
#[derive(Serialize, JsonSchema)]
pub struct Subject {
    /// The program's file. For a script, it is the interpreter's.
    pub program: Option<String>,
    /// The process.
    pub pid: Option<u32>,
    /// The loader's variables that the process started with.
    pub variables: BTreeMap<&'static str, String>,
    /// The driver's libraries, then the others. For several processes, only those that differ.
    pub libraries: Vec<Library>,
}

/// One library.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Library {
    /// The name that it is asked for by, such as `libcuda.so.1`.
    pub name: String,
    /// The file that is loaded, with links resolved. Null if none can be.
    pub path: Option<String>,
    /// Where the loader finds that file.
    pub found_as: Option<String>,
    /// Its version.
    pub version: Option<String>,
    /// The step of the search that finds it. Null if a process has a file that no search gives.
    pub source: Option<Step>,
    /// That step in words.
    pub why: Option<String>,
    /// The file that needs it. Null if it is opened at run time.
    pub needed_by: Option<String>,
    /// Whether it is the toolkit's stub.
    pub stub: bool,
    /// Whether it is in a folder of forward-compatibility libraries.
    pub compat: bool,
    /// Whether the file has been deleted or replaced since the process loaded it.
    pub deleted: bool,
    /// The other files that the search would find next.
    pub shadows: Vec<Other>,
    /// The files of that name that cannot be loaded.
    pub skipped: Vec<Other>,
}

/// A file that is not loaded.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Other {
    /// Its path.
    pub path: String,
    /// Its version.
    pub version: Option<String>,
    /// Where it comes in the search, or why it cannot be loaded.
    pub why: String,
}

/// A step of the loader's search.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// `LD_PRELOAD` or `/etc/ld.so.preload`.
    Preload,
    /// It is named by its path.
    Path,
    /// A `DT_RPATH`.
    Rpath,
    /// `LD_LIBRARY_PATH`.
    LdLibraryPath,
    /// A `DT_RUNPATH`.
    Runpath,
    /// `/etc/ld.so.cache`.
    Cache,
    /// A folder built into the loader, or one of Windows' own.
    Default,
    /// On Windows, the folder of the library that loads it.
    LibraryFolder,
    /// On Windows, the program's folder.
    ProgramFolder,
    /// On Windows, a folder that the process has added to the search.
    AddedFolder,
    /// On Windows, the working folder.
    WorkingFolder,
    /// On Windows, `PATH`.
    PathVariable,
}

impl Other {
    fn of(file: &Candidate) -> Self {
        let (path, why) = match file.flaw_in_words() {
            Some(flaw) => (&file.path, flaw.to_owned()),
            None => (&file.real_path, format!("found through {}", file.source)),
        };
        Self { path: path.clone(), version: file.version.clone(), why }
    }
}

impl Library {
    pub fn of(lookup: &Lookup) -> Self {
        let file = lookup.loaded();
        let step = |file: &Candidate| match file.source {
            Source::Preload => Step::Preload,
            Source::Path => Step::Path,
            Source::Rpath(_) => Step::Rpath,
            Source::LibraryPath => Step::LdLibraryPath,
            Source::Runpath(_) => Step::Runpath,
            Source::Cache => Step::Cache,
            Source::Default | Source::Dll(DllFolder::System) => Step::Default,
            Source::Dll(DllFolder::Library) => Step::LibraryFolder,
            Source::Dll(DllFolder::Program) => Step::ProgramFolder,
            Source::Dll(DllFolder::Added) => Step::AddedFolder,
            Source::Dll(DllFolder::Working) => Step::WorkingFolder,
            Source::Dll(DllFolder::Path) => Step::PathVariable,
        };
        let damaged = lookup.winner.iter().filter(|winner| winner.flaw.is_some());
        Self {
            name: file_name(&lookup.name).to_owned(),
            path: file.map(|file| file.real_path.clone()),
            found_as: file.map(|file| file.path.clone()),
            version: file.and_then(|file| file.version.clone()),
            source: file.map(step),
            why: file.map(|file| format!("found through {}", file.source)),
            needed_by: lookup.needed_by.clone(),
            stub: file.is_some_and(Candidate::is_stub),
            compat: file.is_some_and(Candidate::is_compat),
            deleted: false,
            shadows: lookup.shadowed.iter().map(Other::of).collect(),
            skipped: lookup.skipped.iter().chain(damaged).map(Other::of).collect(),
        }
    }

    /// The file that a process has loaded, given what a search for it finds today.
    pub fn of_loaded(
        path: &String,
        version: &Option<String>,
        is_deleted: bool,
        lookup: &Lookup,
    ) -> Self {
        let searched = Self { version: version.clone(), deleted: is_deleted, ..Self::of(lookup) };
        if searched.path.as_ref() == Some(path) {
            return searched;
        }
        let why = match is_deleted {
            true => "loaded before the file was deleted",
            false => "opened by its path, or by a library that was loaded later",
        };
        let others = lookup.loaded().into_iter().chain(&lookup.shadowed);
        Self {
            path: Some(path.clone()),
            found_as: None,
            source: None,
            why: Some(why.to_owned()),
            stub: path.contains("/stubs/"),
            compat: path.contains("/compat/"),
            shadows: others.filter(|file| file.real_path != *path).map(Other::of).collect(),
            ..searched
        }
    }

    fn identity(&self) -> (&Option<String>, &Option<String>, bool) {
        (&self.path, &self.version, self.deleted)
    }
}

impl Subject {
    /// The libraries are put in order, the driver's first.
    pub fn new(program: Option<&str>, mut libraries: Vec<Library>) -> Self {
        libraries.sort_by_key(|library| (!is_driver_library(&library.name), library.name.clone()));
        Self {
            program: program.map(str::to_owned),
            pid: None,
            variables: BTreeMap::new(),
            libraries,
        }
    }

    /// Drops the libraries and the variables that all subjects have alike.
    pub fn keep_differences(subjects: &mut [Self]) {
        let Some(first) = subjects.first() else { return };
        let (mut libraries, mut variables) = (first.libraries.clone(), first.variables.clone());
        let has = |all: &[Library], one: &Library| {
            all.iter().any(|other| other.identity() == one.identity())
        };
        libraries.retain(|library| subjects.iter().all(|subject| has(&subject.libraries, library)));
        variables.retain(|name, value| {
            subjects.iter().all(|subject| subject.variables.get(name) == Some(value))
        });
        for subject in subjects {
            subject.libraries.retain(|library| !has(&libraries, library));
            subject.variables.retain(|name, _| !variables.contains_key(name));
        }
    }
}
