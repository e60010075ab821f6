//! Questions about CUDA libraries and their folders, outside any one program's search.

use std::collections::BTreeSet;
use std::rc::Rc;

use cuready_catalogue::dlls::CXX_RUNTIME;
use cuready_catalogue::libraries::{LIBCUDA_HERE, is_cuda_library};
use cuready_model::loader::{Candidate, Lookup, Source};
use cuready_model::path::file_name;

use crate::elf::{Architecture, Object};
use crate::search::Request;
use crate::{Loader, SymbolTable, version};

impl Loader {
    /// The version of a CUDA library or of Microsoft's C++ runtime, given its real path.
    pub fn version(&self, real_path: &str) -> Option<String> {
        let name = file_name(real_path);
        if !is_cuda_library(name) && !name.eq_ignore_ascii_case(CXX_RUNTIME) {
            return None;
        }
        let read = || version::of(&self.root, real_path);
        self.versions.borrow_mut().entry(real_path.to_owned()).or_insert_with(read).clone()
    }

    /// Describes a file that a process has loaded, as if the process had asked for its full path.
    pub fn candidate_at(&self, path: &str) -> Option<Candidate> {
        Some(self.candidate(path.to_owned(), self.open(path)?.real_path, Source::Path, None))
    }

    /// Which step of the loader's search leads a process to this libcuda. `files` are the files that
    /// the process has loaded, the program first.
    pub fn trace_libcuda(&self, libcuda: &Candidate, files: &[String]) -> Option<Candidate> {
        files.iter().filter(|file| **file != libcuda.path).find_map(|file| {
            let mut map = self.load(file).ok()?;
            map.open_driver();
            map.open(LIBCUDA_HERE, "")
                .loaded()
                .filter(|found| found.real_path == libcuda.real_path)
                .cloned()
        })
    }

    /// The search for one library by a program with no search path of its own.
    pub fn find(&self, name: &str) -> Lookup {
        self.search(name, &Request::plain())
    }

    /// The sonames of the CUDA libraries in the cache and on `LD_LIBRARY_PATH`, or on Windows on `PATH`.
    pub fn cuda_libraries(&self) -> BTreeSet<String> {
        let folders = match cfg!(windows) {
            true => self.dll_folders(Default::default()).into_iter(),
            false => self.folders_before_cache(&Request::plain()).into_iter(),
        };
        let names = folders.flat_map(|(folder, _)| self.cuda_libraries_in(&folder));
        let cached = self.cache().iter().map(|(name, _)| name.clone());
        let is_soname = |name: &String| is_cuda_library(name) && !name.ends_with(".so");
        names.chain(cached.filter(is_soname)).collect()
    }

    /// The names by which programs can ask for the CUDA libraries in a folder.
    pub fn cuda_libraries_in(&self, folder: &str) -> BTreeSet<String> {
        let folder = self.absolute(folder);
        let names = self.root.list(&folder).into_iter().filter(|name| is_cuda_library(name));
        let is_soname = |name: &String| {
            let object = self.open(&format!("{folder}/{name}")).and_then(|file| file.object.ok());
            match object.as_ref().and_then(|object| object.soname.as_ref()) {
                Some(soname) => soname == name,
                None => !name.ends_with(".so"),
            }
        };
        names.filter(is_soname).collect()
    }

    /// The libraries that a file lists as needed; `None` if it is not one that this machine loads.
    pub fn needs(&self, path: &str) -> Option<Vec<String>> {
        Some(self.object(path)?.needed.clone())
    }

    /// Whether a file imports this symbol.
    pub fn imports(&self, path: &str, symbol: &str) -> bool {
        let table = self.symbols(path);
        table.is_some_and(|table| table.imports.iter().any(|import| import.name == symbol))
    }

    /// A file's dynamic symbols, which are read once.
    pub fn symbols(&self, path: &str) -> Option<Rc<SymbolTable>> {
        let real_path = self.open(&self.absolute(path))?.real_path;
        let read = |path: &String| SymbolTable::read(&self.root.open(path).ok()?).map(Rc::new);
        self.symbols.borrow_mut().entry(real_path).or_insert_with_key(read).clone()
    }

    /// The symbols that `user` imports and `intended` defines, but `actual` does not.
    pub fn missing_symbols(&self, user: &str, intended: &str, actual: &str) -> Vec<String> {
        let (Some(user), Some(intended), Some(actual)) =
            (self.symbols(user), self.symbols(intended), self.symbols(actual))
        else {
            return Vec::new();
        };
        let imports = user.imports.iter();
        let lost = imports.filter(|import| intended.defines(import) && !actual.defines(import));
        let names: BTreeSet<_> = lost.map(|import| import.name.clone()).collect();
        names.into_iter().collect()
    }

    /// Whether a file is a library for this machine, and not a program.
    pub fn is_library(&self, path: &str) -> bool {
        self.object(path).is_some_and(|object| !object.is_program)
    }

    /// Whether a file asks for a stack that can hold code.
    pub fn has_executable_stack(&self, path: &str) -> bool {
        self.object(path).is_some_and(|object| object.has_executable_stack)
    }

    fn object(&self, path: &str) -> Option<Rc<Object>> {
        let object = self.open(&self.absolute(path))?.object.ok()?;
        (object.architecture == Architecture::native()).then_some(object)
    }
}
