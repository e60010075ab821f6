//! The programs that a command ran, and their files.
//!
//! A process can load a library, fail and end between two looks at it. So what was seen is
//! completed on paper, by following the loader's search from the way the program was started.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cuready_loader::{Candidate, LIBCUDA, Loader, Source, family, file_name, is_cuda_library};
use indexmap::IndexSet;
use regex_lite::Regex;

/// A shared library's name or path, within an argument.
static LIBRARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w./+-]+\.so(?:\.\d+)*\b").expect("the pattern is valid"));

/// How a program is started, as far as that decides which libraries it gets.
#[derive(Clone, PartialEq)]
pub(crate) struct Launch {
    /// Its real path.
    pub program: String,
    /// The libraries that its arguments name, as a plug-in's path or `CDLL("libcuda.so.1")` does.
    libraries: Vec<String>,
    /// The loader's variables.
    variables: HashMap<String, String>,
    folder: PathBuf,
}

impl Launch {
    pub fn new<'a>(
        program: String,
        arguments: impl Iterator<Item = &'a str>,
        variables: &HashMap<String, String>,
        folder: PathBuf,
    ) -> Self {
        let arguments = arguments.filter(|word| word.contains(".so"));
        let libraries = arguments.flat_map(|word| LIBRARY.find_iter(word));
        let libraries = libraries.map(|name| name.as_str().to_owned()).collect();
        let variables = variables.iter().filter(|(name, _)| name.starts_with("LD_"));
        let variables = variables.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { program, libraries, variables, folder }
    }

    fn loader(&self) -> Loader {
        Loader::with(|name| self.variables.get(name).cloned(), self.folder.clone())
    }
}

/// How much reason there is to think that CUDA failed. The more there is, the more is presumed of
/// programs that were not seen for long enough.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Doubt {
    /// The command ended well, or was told to.
    None,
    /// It failed.
    Failed,
    /// It or the driver reported a CUDA error.
    CudaError,
}

/// A program that ran.
pub struct Process {
    pub(crate) launch: Launch,
    /// The real paths of its executable, and then of its libraries, roughly in the order of loading.
    pub files: IndexSet<String>,
    /// Whether it was seen with a CUDA context.
    pub has_context: bool,
    /// Whether it ran as our user. Only then may we run a library that it chose.
    pub is_ours: bool,
    /// Whether its paths mean to us what they mean to it, which in a container they do not.
    pub(crate) shares_our_files: bool,
    /// Whether it may have ended before it was seen with all its libraries.
    pub(crate) is_brief: bool,
}

impl Process {
    pub(crate) fn of(launch: Launch) -> Self {
        let files = IndexSet::from([launch.program.clone()]);
        Self {
            launch,
            files,
            has_context: false,
            is_ours: true,
            shares_our_files: true,
            is_brief: true,
        }
    }

    /// Its executable.
    pub fn program(&self) -> &str {
        &self.launch.program
    }

    /// The libcuda that it loaded.
    pub fn libcuda(&self) -> Option<&str> {
        self.files.iter().map(String::as_str).find(|path| is_libcuda(path))
    }

    /// That file, with the step of the loader's search that led to it. For a path or a variable of
    /// the program's own or its launcher's, the step is [`Source::Path`].
    pub fn trace_libcuda(&self) -> Option<Candidate> {
        let (ours, its) = (Loader::here(), self.launch.loader());
        let loaded = ours.seen(self.libcuda()?)?;
        let files: Vec<_> = self.files.iter().cloned().collect();
        let by_launcher =
            || Some(Candidate { source: Source::Path, ..its.way_to(&loaded, &files)? });
        ours.way_to(&loaded, &files).or_else(by_launcher).or(Some(loaded))
    }

    pub(crate) fn uses_cuda(&self) -> bool {
        self.files.iter().any(|path| is_cuda_library(file_name(path)))
    }

    /// Adds the files that the loader gives a program that is started in this way.
    fn complete(&mut self, doubt: Doubt) {
        let (launch, loader) = (&self.launch, self.launch.loader());
        let Ok(mut map) = loader.load(&launch.program) else { return };
        // A linker is given the stub's path too, and a packaging tool its name.
        let is_opened = |name: &&String| {
            doubt == Doubt::CudaError || (self.is_brief && name.as_str() == LIBCUDA)
        };
        let named: Vec<_> = launch.libraries.iter().filter(is_opened).collect();
        if !named.is_empty() && map.files().any(|file| loader.imports(file, "dlopen")) {
            for name in named {
                map.open(name, "");
            }
        }
        // The CUDA runtime opens the driver at its first call. nvcc links it in by default.
        let has_runtime = || {
            map.files().any(|file| family(file_name(file)) == Some("cudart"))
                || cuready_scan::holds_any(Path::new(&launch.program), &["cudaGetErrorString"])
        };
        if doubt > Doubt::None && self.is_brief && has_runtime() {
            map.open(LIBCUDA, "libcudart");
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
pub(crate) struct Named {
    pub launch: Launch,
    /// False if the shell may have ended, or taken another branch, before it.
    pub has_run: bool,
}

/// The programs of one command.
#[derive(Default)]
pub struct Processes {
    seen: Vec<Process>,
    named: Vec<Named>,
}

impl Processes {
    pub(crate) fn new(seen: Vec<Process>, named: Vec<Named>) -> Self {
        Self { seen, named }
    }

    /// Those that loaded a CUDA library.
    pub fn with_cuda(self, doubt: Doubt) -> Vec<Process> {
        let mut all = self.seen;
        for Named { launch, has_run } in self.named {
            let is_known = all.iter().any(|process| process.launch.program == launch.program);
            if !is_known && (has_run || doubt == Doubt::CudaError) {
                all.push(Process::of(launch));
            }
        }
        for process in all.iter_mut().filter(|process| process.shares_our_files) {
            if process.is_brief
                || (doubt == Doubt::CudaError && !process.launch.libraries.is_empty())
            {
                process.complete(doubt);
            }
        }
        all.retain(Process::uses_cuda);
        all
    }
}
