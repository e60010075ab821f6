//! The places where the loader looks for one library, in its order.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{env, io};

use cuready_catalogue::dlls::CXX_RUNTIME;
use cuready_catalogue::libraries::{family, is_cuda_library};
use cuready_model::host::OperatingSystem;
use cuready_model::loader::{Candidate, Flaw, Lookup, Source};
use cuready_model::path::{file_name, path_text};

use crate::dll_search::DllRequest;
use crate::elf::{self, Architecture, Object};
use crate::{Root, SymbolTable, cache, pe};

const MAX_CACHE: u64 = 16 << 20;
/// In one search path. Spack makes a few hundred.
const MAX_FOLDERS: usize = 1024;
/// Each `e_machine`, with its `$PLATFORM` and Debian's name for its folders.
const MACHINES: [(u16, &str, &str); 4] = [
    (62, "x86_64", "x86_64-linux-gnu"),
    (183, "aarch64", "aarch64-linux-gnu"),
    (21, "powerpc64le", "powerpc64le-linux-gnu"),
    (3, "i686", "i386-linux-gnu"),
];

/// The loader of one system, under one environment.
pub struct Loader {
    pub(crate) root: Root,
    /// `LD_LIBRARY_PATH`, or on Windows `PATH`.
    pub(crate) library_path: String,
    pub(crate) preload: String,
    pub(crate) windows_folder: PathBuf,
    working_folder: PathBuf,
    cache: OnceCell<Vec<(String, String)>>,
    files: RefCell<HashMap<String, Option<OpenedFile>>>,
    /// Each library's version, by its real path. Finding the version of a pip package's library takes
    /// reading the `RECORD` of every NVIDIA package beside it, so it is done once.
    pub(crate) versions: RefCell<HashMap<String, Option<String>>>,
    /// Each file's symbols, by its real path.
    pub(crate) symbols: RefCell<HashMap<String, Option<Rc<SymbolTable>>>>,
    /// What `$LIB` stands for on this machine's own architecture.
    native_lib: OnceCell<String>,
}

/// A file that exists, by its real path.
#[derive(Clone)]
pub(crate) struct OpenedFile {
    pub real_path: String,
    pub object: Result<Rc<Object>, Flaw>,
}

/// A loaded file, with the folder that its `$ORIGIN` stands for.
#[derive(Clone, Copy)]
pub(crate) struct Requester<'a> {
    pub path: &'a str,
    pub origin: &'a str,
    pub object: &'a Object,
}

/// What a search depends on besides the library's name.
pub(crate) struct Request<'a> {
    /// The file that asks, then the one that brought that in, and so on to the program.
    pub chain: Vec<Requester<'a>>,
    pub architecture: Architecture,
    /// Whether the program is set-user-ID or set-group-ID, for which the environment is ignored.
    pub is_secure: bool,
    pub dlls: DllRequest<'a>,
}

impl Request<'_> {
    pub(crate) fn plain() -> Self {
        let (architecture, dlls) = (Architecture::native(), DllRequest::default());
        Self { chain: Vec::new(), architecture, is_secure: false, dlls }
    }
}

impl Architecture {
    pub(crate) fn native() -> Self {
        let machine = MACHINES.iter().find(|(_, name, _)| name.starts_with(env::consts::ARCH));
        Self { is_64: usize::BITS == 64, machine: machine.map_or(0, |machine| machine.0) }
    }

    fn names(self) -> (&'static str, &'static str) {
        let machine = MACHINES.iter().find(|machine| machine.0 == self.machine);
        machine.map_or(("unknown", "unknown"), |machine| (machine.1, machine.2))
    }
}

/// Reads a file in the format that this system loads.
fn read_object(file: &File, name: &str) -> Result<Rc<Object>, Flaw> {
    let (object, architecture): (_, fn(&File) -> _) = match cfg!(windows) {
        true => (pe::object(file, name), pe::architecture),
        false => (elf::object(file), elf::architecture),
    };
    let is_foreign = || architecture(file).is_some_and(|found| found != Architecture::native());
    object.map(Rc::new).ok_or_else(|| if is_foreign() { Flaw::Architecture } else { Flaw::Damaged })
}

/// The `glibc-hwcaps` folders that this processor can use, best first.
fn hwcaps_folders() -> Vec<&'static str> {
    #[cfg(target_arch = "x86_64")]
    let levels = [
        ("glibc-hwcaps/x86-64-v4/", is_x86_feature_detected!("avx512vl")),
        ("glibc-hwcaps/x86-64-v3/", is_x86_feature_detected!("avx2")),
        ("glibc-hwcaps/x86-64-v2/", is_x86_feature_detected!("sse4.2")),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels: [(&str, bool); 0] = [];
    levels.into_iter().filter_map(|(folder, has)| has.then_some(folder)).collect()
}

impl Loader {
    /// The loader that a program started from this process would have.
    pub fn here() -> Self {
        let variable = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
        Self::new(Root::default(), variable, env::current_dir().unwrap_or_default())
    }

    /// The loader that a program on this system has with these variables, in this folder.
    pub fn with(variable: impl Fn(&str) -> Option<String>, working_folder: PathBuf) -> Self {
        Self::new(Root::default(), variable, working_folder)
    }

    /// The loader of another system, with no variables set.
    pub fn of(root: &Root) -> Self {
        Self::new(root.clone(), |_| None, "/".into())
    }

    pub(crate) fn new(
        root: Root,
        variable: impl Fn(&str) -> Option<String>,
        working_folder: PathBuf,
    ) -> Self {
        Self {
            root,
            library_path: variable(OperatingSystem::HERE.library_path()).unwrap_or_default(),
            preload: variable("LD_PRELOAD").filter(|_| !cfg!(windows)).unwrap_or_default(),
            windows_folder: variable("SystemRoot").unwrap_or("C:/Windows".to_owned()).into(),
            working_folder,
            cache: OnceCell::new(),
            files: RefCell::default(),
            versions: RefCell::default(),
            symbols: RefCell::default(),
            native_lib: OnceCell::new(),
        }
    }

    pub(crate) fn cache(&self) -> &[(String, String)] {
        self.cache.get_or_init(|| {
            let file = (!cfg!(windows)).then(|| self.root.bytes("/etc/ld.so.cache", MAX_CACHE));
            let file = file.and_then(Result::ok).unwrap_or_default();
            cache::entries(&file).unwrap_or_default()
        })
    }

    pub(crate) fn absolute(&self, path: &str) -> String {
        path_text(self.working_folder.join(path).components().collect::<PathBuf>())
    }

    /// `None` if there is no such file.
    pub(crate) fn open(&self, path: &str) -> Option<OpenedFile> {
        let read = || {
            let Ok(real) = self.root.real(path) else {
                let dangling =
                    OpenedFile { real_path: path.to_owned(), object: Err(Flaw::Dangling) };
                return self.root.link(path).map(|_| dangling);
            };
            let object = match self.root.open(&real) {
                Ok(file) => read_object(&file, file_name(path)),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    Err(Flaw::Unreadable)
                }
                Err(_) => Err(Flaw::Damaged),
            };
            Some(OpenedFile { real_path: path_text(real), object })
        };
        self.files.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// What `$LIB` stands for, which is set when a distribution builds its glibc.
    fn lib(&self, architecture: Architecture) -> String {
        match architecture == Architecture::native() {
            true => self.native_lib.get_or_init(|| self.find_lib(architecture)).clone(),
            false => self.find_lib(architecture),
        }
    }

    fn find_lib(&self, architecture: Architecture) -> String {
        let multiarch = format!("lib/{}", architecture.names().1);
        match self.root.exists(format!("/usr/{multiarch}/libc.so.6"))
            || self.root.exists(format!("/{multiarch}/libc.so.6"))
        {
            true => multiarch,
            false if architecture.is_64 => "lib64".to_owned(),
            false => "lib".to_owned(),
        }
    }

    fn default_folders(&self, architecture: Architecture) -> Vec<String> {
        let lib = self.lib(architecture);
        let mut folders = vec![format!("/{lib}"), format!("/usr/{lib}")];
        if lib.contains('/') {
            folders.extend(["/lib", "/usr/lib"].map(str::to_owned));
        }
        folders
    }

    fn expand(&self, entry: &str, origin: &str, architecture: Architecture) -> String {
        let mut entry = entry.to_owned();
        if entry.contains('$') {
            let lib = self.lib(architecture);
            for (token, value) in
                [("ORIGIN", origin), ("LIB", &lib), ("PLATFORM", architecture.names().0)]
            {
                entry = entry.replace(&format!("${{{token}}}"), value);
                entry = entry.replace(&format!("${token}"), value);
            }
        }
        self.absolute(&entry)
    }

    /// The folders that come before the cache. An empty entry is the working folder.
    pub(crate) fn folders_before_cache(&self, request: &Request) -> Vec<(String, Source)> {
        let mut folders = Vec::new();
        let mut add = |list: &str, separators: &[char], origin: &str, source: Source| {
            let entries = list.split(separators).filter(|_| !list.is_empty()).take(MAX_FOLDERS);
            let expanded = entries.map(|entry| self.expand(entry, origin, request.architecture));
            folders.extend(expanded.map(|folder| (folder, source.clone())));
        };
        let requester = request.chain.first();
        let runpath = requester.and_then(|owner| Some((owner, owner.object.runpath.as_ref()?)));
        for owner in request.chain.iter().filter(|_| runpath.is_none()) {
            let rpath = owner.object.rpath.as_deref().unwrap_or_default();
            add(rpath, &[':'], owner.origin, Source::Rpath(owner.path.to_owned()));
        }
        if !request.is_secure {
            let origin = request.chain.last().map_or("", |program| program.origin);
            add(&self.library_path, &[':', ';'], origin, Source::LibraryPath);
        }
        if let Some((owner, runpath)) = runpath {
            add(runpath, &[':'], owner.origin, Source::Runpath(owner.path.to_owned()));
        }
        folders
    }

    fn paths_to_try(&self, name: &str, request: &Request) -> Vec<(String, Source)> {
        if name.contains('/') {
            let origin = request.chain.first().map_or("", |owner| owner.origin);
            return vec![(self.expand(name, origin, request.architecture), Source::Path)];
        }
        if cfg!(windows) {
            let within = |(folder, source): (String, _)| {
                (format!("{}/{name}", folder.trim_end_matches('/')), source)
            };
            return self.dll_folders(request.dlls).into_iter().map(within).collect();
        }
        let mut subfolders = hwcaps_folders();
        subfolders.push("");
        let within = |(folder, source): (String, Source)| {
            let folder = folder.trim_end_matches('/').to_owned();
            subfolders.iter().map(move |sub| (format!("{folder}/{sub}{name}"), source.clone()))
        };
        let defaults = self.default_folders(request.architecture);
        let uses_defaults =
            request.chain.first().is_none_or(|requester| !requester.object.skips_default_folders);
        let level = |path: &str| match path.contains("/glibc-hwcaps/") {
            true => subfolders.iter().position(|sub| !sub.is_empty() && path.contains(sub)),
            false => Some(subfolders.len()),
        };
        let mut cached: Vec<_> = (self.cache().iter())
            .filter(|(key, path)| key == name && level(path).is_some())
            .filter(|(_, path)| {
                uses_defaults || !defaults.iter().any(|folder| Path::new(path).starts_with(folder))
            })
            .map(|(_, path)| (path.clone(), Source::Cache))
            .collect();
        cached.sort_by_key(|(path, _)| level(path));
        let defaults = defaults.into_iter().filter(|_| uses_defaults);
        (self.folders_before_cache(request).into_iter().flat_map(within))
            .chain(cached)
            .chain(defaults.map(|folder| (folder, Source::Default)).flat_map(within))
            .collect()
    }

    /// Searches for one library. For a CUDA library or Microsoft's C++ runtime the search goes on, to
    /// find the shadowed copies.
    pub(crate) fn search(&self, name: &str, request: &Request) -> Lookup {
        let has_rivals = is_cuda_library(file_name(name)) || name.eq_ignore_ascii_case(CXX_RUNTIME);
        let mut lookup = Lookup { name: name.to_owned(), ..Lookup::default() };
        let mut seen = BTreeSet::new();
        let mut has_cache_answered = false;
        for (path, source) in self.paths_to_try(name, request) {
            let is_cached = source == Source::Cache;
            let gone = || OpenedFile { real_path: path.clone(), object: Err(Flaw::Dangling) };
            let Some(opened) = self.open(&path).or_else(|| is_cached.then(gone)) else { continue };
            let flaw = match &opened.object {
                Ok(object) if object.architecture == request.architecture => None,
                Ok(_) => Some(Flaw::Architecture),
                Err(flaw) => Some(*flaw),
            };
            // The cache gives one answer for an architecture, even if that file is gone.
            let is_hidden = is_cached && has_cache_answered && lookup.winner.is_none();
            has_cache_answered |= is_cached && flaw != Some(Flaw::Architecture);
            if is_hidden || !seen.insert(opened.real_path.clone()) {
                continue;
            }
            let candidate = self.candidate(path, opened.real_path, source, flaw);
            match (&lookup.winner, flaw) {
                (None, None | Some(Flaw::Damaged)) => lookup.winner = Some(candidate),
                (None, _) => lookup.skipped.push(candidate),
                (_, None) => lookup.shadowed.push(candidate),
                _ => {}
            }
            if lookup.winner.is_some() && !has_rivals {
                break;
            }
        }
        lookup
    }

    pub(crate) fn candidate(
        &self,
        path: String,
        real_path: String,
        source: Source,
        flaw: Option<Flaw>,
    ) -> Candidate {
        let branches = || elf::compat_branches(&self.root.open(&real_path).ok()?);
        Candidate {
            version: self.version(&real_path),
            compat_branches: (family(file_name(&path)) == Some("cuda")).then(branches).flatten(),
            path,
            real_path,
            source,
            flaw,
        }
    }
}
