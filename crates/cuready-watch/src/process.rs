//! The programs that a command ran, and their files.
//!
//! A process can load a library, fail and end between two samples. So the files that were seen are
//! supplemented by simulating the dynamic loader's search, from the way the program was started.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cuready_catalogue::libraries::{LIBCUDA_HERE, family, is_cuda_library};
use cuready_loader::Loader;
use cuready_model::loader::{Candidate, Source};
use cuready_model::path::file_name;
use indexmap::IndexSet;
use regex_lite::Regex;

/// A shared library's name or path, within an argument or a script.
static LIBRARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w./+-]+\.so(?:\.\d+)*\b").expect("the pattern is valid"));

/// An executable that is longer than this is not searched for the driver's name.
const MAX_SEARCHED: u64 = 256 << 20;
const MAX_SCRIPT_LEN: u64 = 64 << 10;

/// The start of a script. Only a regular file is read, because reading a pipe, as in `bash <(...)`,
/// would take the text away from the shell.
pub fn read_script(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(MAX_SCRIPT_LEN).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn libraries_in(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| line.contains(".so"));
    lines.flat_map(|line| LIBRARY.find_iter(line)).map(|name| name.as_str().to_owned()).collect()
}

/// How a program is started, as far as that decides which libraries it gets.
#[derive(Clone, PartialEq)]
pub(crate) struct Invocation {
    /// The executable's real path.
    pub program: String,
    /// The libraries that the arguments name, as a plug-in's path or `CDLL("libcuda.so.1")` does.
    libraries: Vec<String>,
    /// The Python script among the arguments.
    script: Option<PathBuf>,
    /// The loader's variables.
    variables: HashMap<String, String>,
    folder: PathBuf,
}

impl Invocation {
    pub fn new<'a>(
        program: String,
        mut arguments: impl Iterator<Item = &'a str> + Clone,
        variables: &HashMap<String, String>,
        folder: PathBuf,
    ) -> Self {
        let libraries = arguments.clone().flat_map(libraries_in).collect();
        let script = arguments.find(|word| word.ends_with(".py")).map(|name| folder.join(name));
        let variables = variables.iter().filter(|(name, _)| {
            name.starts_with("LD_")
                || (cfg!(windows) && ["PATH", "SystemRoot"].contains(&name.as_str()))
        });
        let variables = variables.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { program, libraries, script, variables, folder }
    }

    fn loader(&self) -> Loader {
        Loader::with(|name| self.variables.get(name).cloned(), self.folder.clone())
    }
}

/// How much reason there is to think that CUDA failed. The more there is, the more libraries a
/// short-lived process is presumed to have loaded.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Suspicion {
    /// The command succeeded, or was ended by Ctrl-C or `kill`.
    None,
    /// The command failed.
    Failed,
    /// The command or the driver reported a CUDA error.
    CudaError,
}

/// A program that ran.
pub struct Process {
    pub(crate) invocation: Invocation,
    /// The real paths of the executable, and then of the libraries, roughly in the order of loading.
    pub files: IndexSet<String>,
    /// Whether the process was seen with a CUDA context.
    pub has_context: bool,
    /// Whether the process ran as cuready's user. Only then may cuready run a library that it chose.
    pub is_ours: bool,
    /// Whether the process's paths name the same files for cuready. In a container they do not.
    pub(crate) shares_our_files: bool,
    /// Whether the process may have ended before a sample saw all its libraries.
    pub(crate) is_short_lived: bool,
}

impl Process {
    pub(crate) fn of(invocation: Invocation) -> Self {
        let files = IndexSet::from([invocation.program.clone()]);
        Self {
            invocation,
            files,
            has_context: false,
            is_ours: true,
            shares_our_files: true,
            is_short_lived: true,
        }
    }

    /// The path of the executable.
    pub fn program(&self) -> &str {
        &self.invocation.program
    }

    /// The path of the libcuda that the process loaded.
    pub fn libcuda(&self) -> Option<&str> {
        self.files.iter().map(String::as_str).find(|path| is_libcuda(path))
    }

    /// The process's libcuda, with the step of the loader's search that led to it. If the program
    /// named the file, or it or its launcher set the variable, the step is [`Source::Path`].
    pub fn trace_libcuda(&self) -> Option<Candidate> {
        let (ours, theirs) = (Loader::here(), self.invocation.loader());
        let loaded = ours.candidate_at(self.libcuda()?)?;
        let files: Vec<_> = self.files.iter().cloned().collect();
        let by_launcher =
            || Some(Candidate { source: Source::Path, ..theirs.trace_libcuda(&loaded, &files)? });
        ours.trace_libcuda(&loaded, &files).or_else(by_launcher).or(Some(loaded))
    }

    pub(crate) fn uses_cuda(&self) -> bool {
        self.files.iter().any(|path| is_cuda_library(file_name(path)))
    }

    /// The libraries that the process may have opened by name after the last sample.
    fn presumed_libraries(&self, suspicion: Suspicion) -> Vec<String> {
        let mut names = self.invocation.libraries.clone();
        // A process with a context is slow to exit, so a sample has seen all its libraries.
        if suspicion > Suspicion::None && !self.has_context {
            names.extend(
                self.invocation.script.iter().flat_map(|path| libraries_in(&read_script(path))),
            );
        }
        // Linkers and packaging tools also name libraries, without loading them. So unless there was
        // a CUDA error, only the driver's exact soname counts.
        names.retain(|name| suspicion == Suspicion::CudaError || name == LIBCUDA_HERE);
        names
    }

    /// Whether the executable opens the driver by name, as the CUDA runtime that nvcc links in does.
    fn names_driver(&self) -> bool {
        let path = Path::new(self.program());
        path.metadata().is_ok_and(|file| file.len() <= MAX_SEARCHED)
            && cuready_scan::holds_any(path, &[LIBCUDA_HERE, "cudaGetErrorString"])
    }

    /// Adds the files that the loader gives a program that is started in this way.
    fn add_inferred_files(&mut self, suspicion: Suspicion) {
        let named = self.presumed_libraries(suspicion);
        if !self.is_short_lived && (suspicion == Suspicion::None || named.is_empty()) {
            return;
        }
        let loader = self.invocation.loader();
        let Ok(mut map) = loader.load(self.program()) else { return };
        if !named.is_empty() && map.files().any(|file| loader.imports(file, "dlopen")) {
            for name in &named {
                map.open(name, "");
            }
        }
        // The CUDA runtime opens the driver at its first call.
        let has_runtime = map.files().any(|file| family(file_name(file)) == Some("cudart"));
        if suspicion > Suspicion::None
            && self.is_short_lived
            && (has_runtime || self.names_driver())
        {
            map.open(LIBCUDA_HERE, "libcudart");
        }
        let has_libcuda = self.libcuda().is_some();
        let files = map.files().filter(|file| !(has_libcuda && is_libcuda(file)));
        self.files.extend(files.map(str::to_owned));
    }
}

fn is_libcuda(path: &str) -> bool {
    family(file_name(path)) == Some("cuda")
}

/// A program that the command's text names.
pub(crate) struct NamedProgram {
    pub invocation: Invocation,
    /// False if the shell may have ended, or taken another branch, before it.
    pub certainly_ran: bool,
}

/// The programs of one command.
#[derive(Default)]
pub struct Processes {
    seen: Vec<Process>,
    named: Vec<NamedProgram>,
}

impl Processes {
    pub(crate) fn new(seen: Vec<Process>, named: Vec<NamedProgram>) -> Self {
        Self { seen, named }
    }

    /// The processes that loaded a CUDA library.
    pub fn with_cuda(self, suspicion: Suspicion) -> Vec<Process> {
        let mut all = self.seen;
        for NamedProgram { invocation, certainly_ran } in self.named {
            let is_known =
                all.iter().any(|process| process.invocation.program == invocation.program);
            if !is_known && (certainly_ran || suspicion == Suspicion::CudaError) {
                all.push(Process::of(invocation));
            }
        }
        for process in all.iter_mut().filter(|process| process.shares_our_files) {
            process.add_inferred_files(suspicion);
        }
        all.retain(Process::uses_cuda);
        all
    }
}
