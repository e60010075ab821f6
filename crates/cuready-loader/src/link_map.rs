//! The libraries of one program, loaded breadth first as the loader does.

use std::fs::Metadata;
use std::io;
use std::rc::Rc;

use cuready_catalogue::dlls::{Redistributable, comes_with_python, needs_no_search};
use cuready_catalogue::libraries::{JIT_COMPILER, LIBCUDA_HERE, NVML_HERE, is_cuda_library};
use cuready_model::loader::{DllFolder, Flaw, Lookup, Source};
use cuready_model::path::{file_name, folder_of, is_pyd};

use crate::dll_search::{DllRequest, added_by_conda, python_behind};
use crate::elf::{Architecture, Object};
use crate::search::{Request, Requester};
use crate::{Loader, pe};

/// The kernel's limit on scripts whose interpreter is a script.
const MAX_SCRIPTS: u32 = 4;

/// Why a file's libraries cannot be worked out.
#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[cfg_attr(not(windows), error("not a whole ELF program or library, nor a script"))]
    #[cfg_attr(windows, error("not a whole 64-bit program or DLL"))]
    NotLoadable,
    #[error("the script's interpreter cannot be found")]
    NoInterpreter,
}

/// A program with all the libraries that it needs, as it would be in memory.
pub struct LinkMap<'a> {
    loader: &'a Loader,
    files: Vec<LoadedFile>,
    /// The index of the program in `files`; `None` for [`Loader::plain_program`].
    program: Option<usize>,
    /// Each name that was asked for, with the index of the file that was loaded for it.
    lookups: Vec<(Lookup, Option<usize>)>,
    architecture: Architecture,
    is_secure: bool,
    /// Finds a library that the loader's search does not. See [`LinkMap::with_fallback`].
    fallback: Option<Fallback<'a>>,
    /// The folders that the process has added to the search for DLLs.
    added_folders: Vec<String>,
}

/// How a library comes to be loaded.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    /// A loaded file lists it.
    Needed,
    /// A loaded DLL lists it for its first call, or something that is loaded then lists it.
    Delayed,
    /// The program opens it as it runs.
    Opened,
}

type Fallback<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A library and all that it brings in, which is where the loader looks for its symbols.
#[derive(Default)]
pub struct Scope {
    /// The files, the library first, each with the name by which it was asked for.
    pub files: Vec<(String, String)>,
    /// The names of the libraries that are needed and not found.
    pub missing: Vec<String>,
}

struct LoadedFile {
    path: String,
    real_path: String,
    object: Rc<Object>,
    parent: Option<usize>,
    demand: Demand,
    /// Whether it is part of Windows, so that its own imports need not be followed.
    is_of_system: bool,
}

impl Loader {
    /// A program that needs nothing and has no search path of its own.
    pub fn plain_program(&self) -> LinkMap<'_> {
        LinkMap::of(self, None, false)
    }

    /// Works out what is loaded for a program or a library, or for a script's interpreter.
    pub fn load(&self, path: &str) -> io::Result<LinkMap<'_>> {
        let mut path = self.absolute(path);
        for _ in 0..MAX_SCRIPTS {
            let head = self.root.bytes(&path, 256)?;
            let Some(line) = head.strip_prefix(b"#!") else { break };
            path = self.absolute(&interpreter(&String::from_utf8_lossy(line))?);
        }
        let path = cfg!(windows).then(|| python_behind(&path)).flatten().unwrap_or(path);
        let opened = self.open(&path).ok_or(io::ErrorKind::NotFound)?;
        let object = opened.object.map_err(|flaw| match flaw {
            Flaw::Unreadable => io::ErrorKind::PermissionDenied.into(),
            _ => io::Error::other(LoadError::NotLoadable),
        })?;
        let is_secure = is_privileged(&self.root.locate(&path)?.metadata()?);
        // A program's $ORIGIN is its real folder; a library's is the one that it was found in.
        let path = if object.is_program { opened.real_path.clone() } else { path };
        let demand = if object.is_program { Demand::Needed } else { Demand::Opened };
        let (real_path, is_of_system) = (opened.real_path, false);
        let program = LoadedFile { path, real_path, object, parent: None, demand, is_of_system };
        Ok(LinkMap::of(self, Some(program), is_secure))
    }
}

/// Whether the program is set-user-ID or set-group-ID for this user.
#[cfg(unix)]
fn is_privileged(file: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata("/proc/self").is_ok_and(|user| {
        (file.mode() & 0o4000 != 0 && file.uid() != user.uid())
            || (file.mode() & 0o2000 != 0 && file.gid() != user.gid())
    })
}

#[cfg(not(unix))]
fn is_privileged(_: &Metadata) -> bool {
    false
}

/// Windows does not tell names apart by their case.
fn is_same_name(one: &str, other: &str) -> bool {
    if cfg!(windows) { one.eq_ignore_ascii_case(other) } else { one == other }
}

fn interpreter(text: &str) -> io::Result<String> {
    let mut words = text.lines().next().unwrap_or_default().split_whitespace();
    let program = match words.next() {
        Some(env) if file_name(env) == "env" => words
            .find(|word| !word.starts_with('-') && !word.contains('='))
            .and_then(crate::on_path),
        other => other.map(str::to_owned),
    };
    program.ok_or_else(|| io::Error::other(LoadError::NoInterpreter))
}

impl<'a> LinkMap<'a> {
    fn of(loader: &'a Loader, program: Option<LoadedFile>, is_secure: bool) -> Self {
        let architecture =
            program.as_ref().map_or(Architecture::native(), |program| program.object.architecture);
        let requester = program.as_ref().map(|_| 0);
        let folder = program.as_ref().map(|program| folder_of(&program.path));
        let added_folders =
            folder.filter(|_| cfg!(windows)).map(added_by_conda).unwrap_or_default();
        let files = program.into_iter().collect();
        let mut map = Self {
            loader,
            files,
            program: requester,
            lookups: Vec::new(),
            architecture,
            is_secure,
            fallback: None,
            added_folders,
        };
        let listed = (!cfg!(windows)).then(|| loader.root.text("/etc/ld.so.preload"));
        let listed = listed.flatten().unwrap_or_default();
        let listed = listed.lines().filter_map(|line| line.split('#').next());
        let lists = [loader.preload.as_str()].into_iter().filter(|_| !is_secure).chain(listed);
        for name in
            lists.flat_map(|list| list.split([' ', '\t', ':'])).filter(|name| !name.is_empty())
        {
            let at = map.resolve(name, requester, Demand::Opened);
            map.lookups[at].0.winner.iter_mut().for_each(|winner| winner.source = Source::Preload);
        }
        map.load_dependencies(0);
        map
    }

    /// Loads the libraries that the files from index `next` on need, and theirs in turn.
    fn load_dependencies(&mut self, first: usize) {
        // The delayed ones come last, so that a DLL which is also needed at once counts as that.
        for demand in [Demand::Needed, Demand::Delayed] {
            let mut next = first;
            while let Some(file) = self.files.get(next) {
                let (object, is_of_system) = (Rc::clone(&file.object), file.is_of_system);
                let delayed = object.delayed.iter().filter(|_| demand == Demand::Delayed);
                for name in object.needed.iter().chain(delayed).filter(|_| !is_of_system) {
                    if !cfg!(windows) || self.is_searched_for(name) {
                        self.resolve(name, Some(next), demand);
                    }
                }
                next += 1;
            }
        }
    }

    /// A module that is looked at without its Python can count on that Python's own DLLs.
    fn is_searched_for(&self, dll: &str) -> bool {
        let is_in_python =
            || !self.is_program() || self.files.iter().any(|file| is_pyd(&file.path));
        !(needs_no_search(dll) || (comes_with_python(dll) && is_in_python()))
    }

    fn request(&self, requester: Option<usize>, demand: Demand) -> Request<'_> {
        let chain = std::iter::successors(requester, |at| self.files[*at].parent);
        let chain = chain.map(|at| &self.files[at]).map(|LoadedFile { path, object, .. }| {
            Requester { path, origin: folder_of(path), object }
        });
        Request {
            chain: chain.collect(),
            architecture: self.architecture,
            is_secure: self.is_secure,
            dlls: self.dll_request(requester, demand),
        }
    }

    /// Python's flags for a module apply to all that is loaded with it. How any other library is
    /// opened cannot be known, so that gets every folder that could be meant.
    fn dll_request(&self, requester: Option<usize>, demand: Demand) -> DllRequest<'_> {
        let chain = std::iter::successors(requester, |at| self.files[*at].parent);
        let opened = chain.map(|at| &self.files[at]).find(|file| file.demand == Demand::Opened);
        DllRequest {
            program: self.path().filter(|_| self.is_program()).map(folder_of),
            library: opened.map(|file| folder_of(&file.path)),
            added: &self.added_folders,
            is_restricted: demand == Demand::Needed
                && opened.is_some_and(|file| is_pyd(&file.path)),
        }
    }

    /// Searches for a library, unless that was done before, and returns the index of its lookup.
    fn resolve(&mut self, name: &str, requester: Option<usize>, demand: Demand) -> usize {
        if let Some(at) =
            self.lookups.iter().position(|(lookup, _)| is_same_name(&lookup.name, name))
        {
            return at;
        }
        let mut lookup = self.loader.search(name, &self.request(requester, demand));
        lookup.needed_by =
            requester.filter(|_| demand != Demand::Opened).map(|at| self.files[at].path.clone());
        lookup.is_delayed = demand == Demand::Delayed;
        let has_soname = |file: &LoadedFile| {
            file.object.soname.as_ref().is_some_and(|own| is_same_name(own, name))
        };
        let file = match self.files.iter().position(has_soname) {
            Some(file) => {
                self.reuse_loaded(file, &mut lookup);
                Some(file)
            }
            None => self.add_winner(&lookup, requester, demand).or_else(|| {
                let copy = self.loader.candidate_at(&self.fallback?(name)?)?;
                self.add_winner(
                    &Lookup { winner: Some(copy), ..Lookup::default() },
                    requester,
                    demand,
                )
            }),
        };
        self.lookups.push((lookup, file));
        self.lookups.len() - 1
    }

    /// A file that is loaded already and has the name as its soname wins without a search.
    fn reuse_loaded(&self, file: usize, lookup: &mut Lookup) {
        let first = self.lookups.iter().find(|(_, index)| *index == Some(file));
        let LoadedFile { path, real_path, .. } = &self.files[file];
        let winner = first.and_then(|(first, _)| first.winner.clone()).unwrap_or_else(|| {
            self.loader.candidate(path.clone(), real_path.clone(), Source::Path, None)
        });
        lookup.shadowed.splice(0..0, lookup.winner.replace(winner));
        lookup.shadowed.retain(|other| other.real_path != *real_path && other.flaw.is_none());
        lookup.skipped.clear();
    }

    fn add_winner(
        &mut self,
        lookup: &Lookup,
        parent: Option<usize>,
        demand: Demand,
    ) -> Option<usize> {
        let found = lookup.loaded()?;
        if let Some(same) = self.files.iter().position(|file| file.real_path == found.real_path) {
            return Some(same);
        }
        let object = self.loader.open(&found.path)?.object.ok()?;
        let (path, real_path) = (found.path.clone(), found.real_path.clone());
        let is_of_system = found.source == Source::Dll(DllFolder::System)
            && Redistributable::of(&lookup.name).is_none()
            && !is_cuda_library(&lookup.name);
        self.files.push(LoadedFile { path, real_path, object, parent, demand, is_of_system });
        Some(self.files.len() - 1)
    }

    /// Follows a `dlopen` by the first library whose name starts with `caller`, or else by the
    /// program. The caller matters, since its own search path applies.
    pub fn open(&mut self, name: &str, caller: &str) -> &Lookup {
        let is_caller = |file: &LoadedFile| file_name(&file.path).starts_with(caller);

        let requester = self.files.iter().position(is_caller).filter(|_| !caller.is_empty());
        let loaded = self.files.len();
        let at = self.resolve(name, requester.or(self.program), Demand::Opened);
        self.load_dependencies(loaded);
        &self.lookups[at].0
    }

    /// Has `find` name a copy of each library that the search misses from now on. That stands for a
    /// Python package which loads such a copy by its path, before the loader is asked for it.
    pub fn with_fallback(self, find: Fallback<'a>) -> Self {
        Self { fallback: Some(find), ..self }
    }

    /// Follows a `dlopen` of a file by the program, as when Python imports an extension.
    pub fn import(&mut self, path: &str) -> Scope {
        let path = self.loader.absolute(path);
        self.open(&path, "");
        let (mut scope, mut names, mut next) = (Scope::default(), vec![path.as_str()], 0);
        while let Some(&name) = names.get(next) {
            next += 1;
            let lookup = self.lookups.iter().find(|(lookup, _)| is_same_name(&lookup.name, name));
            // Some DLLs are not searched for.
            let Some((_, file)) = lookup else { continue };
            let Some(file) = file.map(|at| &self.files[at]) else {
                scope.missing.push(name.to_owned());
                continue;
            };
            scope.files.push((name.to_owned(), file.real_path.clone()));
            for needed in &file.object.needed {
                if !names.contains(&needed.as_str()) {
                    names.push(needed);
                }
            }
        }
        scope
    }

    /// Opens the driver's libraries as the CUDA runtime and libcuda would.
    pub fn open_driver(&mut self) {
        self.open(LIBCUDA_HERE, "libcudart");
        self.open(NVML_HERE, "");
        if !cfg!(windows) {
            self.open(JIT_COMPILER, "libcuda.so");
        }
    }

    /// Has Windows search these folders from now on, as after `os.add_dll_directory`.
    pub fn add_dll_folders(&mut self, folders: &[String]) {
        self.added_folders.extend_from_slice(folders);
    }

    /// The loaded files that import a DLL.
    fn users_of(&self, name: &str) -> impl Iterator<Item = &LoadedFile> {
        self.files
            .iter()
            .filter(move |file| file.object.needed.iter().any(|own| is_same_name(own, name)))
    }

    /// The symbols that are imported from a DLL, and that the one that was found does not export.
    pub fn missing_exports(&self, lookup: &Lookup) -> Vec<String> {
        let open = |path: &str| self.loader.root.open(path).ok();
        let missing = |user: &LoadedFile| {
            pe::missing_exports(&open(&user.path)?, &lookup.name, &open(&lookup.loaded()?.path)?)
        };
        self.users_of(&lookup.name).filter_map(missing).flatten().collect()
    }

    /// The newest of Microsoft's linkers that made a file which imports this DLL, such as `14.44`.
    pub fn newest_linker_using(&self, name: &str) -> Option<String> {
        let (major, minor) = self.users_of(name).filter_map(|file| file.object.linker).max()?;
        Some(format!("{major}.{minor}"))
    }

    /// Every search, in the order of loading.
    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.lookups.iter().map(|(lookup, _)| lookup)
    }

    /// The path of the program or library that was loaded first. For a script, this is its interpreter's.
    pub fn path(&self) -> Option<&str> {
        self.program.map(|at| self.files[at].path.as_str())
    }

    /// The real path of each file, in the order of loading.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.real_path.as_str())
    }

    /// Whether that file is a program, so that nothing else is loaded before it.
    pub fn is_program(&self) -> bool {
        self.program.is_some_and(|at| self.files[at].object.is_program)
    }

    /// The searches for CUDA libraries by name.
    pub fn cuda_lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.lookups().filter(|lookup| is_cuda_library(file_name(&lookup.name)))
    }
}
