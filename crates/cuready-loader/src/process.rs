//! The CUDA libraries in a running process, which may be in another container.

use std::io;

use cuready_catalogue::libraries::is_cuda_library;
use cuready_model::loader::Lookup;
use cuready_model::path::file_name;

use crate::Loader;

/// A running process.
pub struct Process {
    /// Its executable.
    pub program: String,
    /// The CUDA libraries in its memory.
    pub libraries: Vec<Mapped>,
    /// The `LD_LIBRARY_PATH` that it started with.
    pub library_path: Option<String>,
    /// The `LD_PRELOAD` that it started with.
    pub preload: Option<String>,
}

/// A library in a process's memory.
pub struct Mapped {
    /// Its real path, as the process sees it.
    pub path: String,
    /// Its version.
    pub version: Option<String>,
    /// Whether the file has since been deleted or replaced.
    pub is_deleted: bool,
    /// What a search for it gives today, which need not be this file.
    pub lookup: Lookup,
}

impl Process {
    /// Reads the list of a process's DLLs. Its variables cannot be read, so the search uses ours.
    #[cfg(windows)]
    pub fn read(pid: u32) -> io::Result<Self> {
        use cuready_model::path::path_text;
        // Windows takes 0 for the calling process, and calls an unknown id an invalid argument.
        let files = match cuready_os::windows::loaded_files(pid) {
            Err(error) if error.kind() != io::ErrorKind::InvalidInput => return Err(error),
            files => files.ok().filter(|_| pid != 0).unwrap_or_default(),
        };
        let files: Vec<_> = files
            .iter()
            .map(|path| path_text(path.canonicalize().as_ref().unwrap_or(path)))
            .collect();
        let (program, loader) =
            (files.first().ok_or(io::ErrorKind::NotFound)?.clone(), Loader::here());
        let mut map = loader.load(&program).unwrap_or_else(|_| loader.plain_program());
        let library = |path: String| Mapped {
            version: loader.version(&path),
            is_deleted: false,
            lookup: map.open(file_name(&path), "").clone(),
            path,
        };
        let libraries = files
            .into_iter()
            .filter(|path| is_cuda_library(file_name(path)))
            .map(library)
            .collect();
        Ok(Self { program, libraries, library_path: None, preload: None })
    }

    /// Reads a process through `/proc`, which takes being its owner or root.
    #[cfg(not(windows))]
    pub fn read(pid: u32) -> io::Result<Self> {
        use std::collections::BTreeSet;
        use std::fs;

        use crate::Root;
        const DELETED: &str = " (deleted)";
        let folder = format!("/proc/{pid}");
        let text = |name: &str| {
            fs::read(format!("{folder}/{name}"))
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let maps = text("maps")?;
        let environment = text("environ").unwrap_or_default();
        let variable = |name: &str| {
            let mut entries = environment.split('\0');
            entries.find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        let link = |name: &str| fs::read_link(format!("{folder}/{name}")).unwrap_or_default();
        // For a process under chroot, the kernel writes paths from our root and not from its own.
        let root = link("root").to_string_lossy().trim_end_matches('/').to_owned();
        let inside = |path: &str| {
            let rest = path.strip_prefix(&root).filter(|rest| rest.starts_with('/'));
            rest.unwrap_or(path).trim_end_matches(DELETED).to_owned()
        };
        let [program, working] = ["exe", "cwd"].map(|name| inside(&link(name).to_string_lossy()));
        let loader = Loader::new(Root::at(format!("{folder}/root")), variable, working.into());
        let mut map = loader.load(&program).unwrap_or_else(|_| loader.plain_program());
        map.open_driver();

        let paths = mappings(&maps).map(|mapping| mapping.path);
        let mut libraries = Vec::new();
        for shown in paths.collect::<BTreeSet<_>>() {
            let path = inside(shown);
            if is_cuda_library(file_name(&path)) {
                let is_deleted = shown.ends_with(DELETED);
                let soname = (loader.open(&path).and_then(|file| file.object.ok()))
                    .and_then(|object| object.soname.clone())
                    .unwrap_or_else(|| usual_soname(file_name(&path)));
                // What is at its path today says nothing of a deleted file's version.
                let version = match is_deleted {
                    true => crate::version::in_name(&path),
                    false => loader.version(&path),
                };
                let lookup = map.open(&soname, "").clone();
                libraries.push(Mapped { path, version, is_deleted, lookup });
            }
        }
        let (library_path, preload) = (variable("LD_LIBRARY_PATH"), variable("LD_PRELOAD"));
        Ok(Self { program, libraries, library_path, preload })
    }
}

/// A part of a process's memory that shows a file.
pub struct Mapping<'a> {
    /// The file's real path, followed by ` (deleted)` if it is gone.
    pub path: &'a str,
    /// Whether this part can be executed.
    pub is_code: bool,
}

/// The files in the text of `/proc/PID/maps`, by rising address.
pub fn mappings(maps: &str) -> impl DoubleEndedIterator<Item = Mapping<'_>> {
    maps.lines().filter_map(|line| {
        let permissions = line.split(' ').nth(1)?;
        Some(Mapping { path: &line[line.find(" /")? + 1..], is_code: permissions.contains('x') })
    })
}

/// Guesses a library's soname from its file name, for a file that can no longer be read.
#[cfg(not(windows))]
fn usual_soname(name: &str) -> String {
    use cuready_catalogue::libraries::is_driver_library;
    match name.split_once(".so.") {
        Some((stem, _)) if is_driver_library(name) => format!("{stem}.so.1"),
        Some((stem, version)) => format!("{stem}.so.{}", version.split('.').next().unwrap_or("")),
        None => name.to_owned(),
    }
}
