//! The real assemblers: each ptxas that is installed, and the driver's own.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use cuready_arch::{Capability, CudaVersion, Driver, Image, PtxVersion, Suffix, Target};
use cuready_host::probe::{Compiled, Prober};
use cuready_host::{release_of, toolkit_search};
use cuready_image::cubin;

use crate::error::{RepairError, Result};
use crate::{scratch, shortened};

/// The largest modules of the largest libraries take minutes.
const DEADLINE: Duration = Duration::from_secs(1800);
const START_DEADLINE: Duration = Duration::from_secs(20);
/// The driver's codes for PTX that it will not compile, and for symbols that it cannot link.
const REFUSED: [i32; 4] = [200, 209, 218, 222];
const NOT_LINKED: [i32; 3] = [300, 500, 999];
/// What ptxas says when the machine, and not the PTX, is at fault.
const MACHINE_FAILURES: [&str; 3] =
    ["Memory allocation failure", "could not be opened", "Could not open"];

/// The assemblers that a repair may use. The default is none.
#[derive(Default)]
pub struct Assemblers {
    ptxas: Vec<Assembler>,
    prober: Option<Prober>,
    /// The driver's compiler, once for each GPU. Starting the driver takes time, so that is put off
    /// until no ptxas is suitable.
    gpus: OnceLock<Vec<Assembler>>,
}

pub struct Assembler {
    release: CudaVersion,
    program: AssemblerKind,
}

enum AssemblerKind {
    Ptxas(PathBuf),
    Driver { prober: Prober, driver: Driver, index: u32, gpu: Capability },
}

/// What an assembler made of a module.
pub enum AssemblerOutput {
    /// The cubin, and the warnings.
    Built(Vec<u8>, String),
    /// The errors.
    Refused(String),
    /// The driver could not be started, or failed for a reason other than the code.
    Absent,
}

/// The ptxas options that nvcc stored with a PTX module.
#[derive(Default)]
pub struct CompilerOptions {
    words: Vec<String>,
    pub is_relocatable: bool,
    has_unsupported: bool,
}

impl CompilerOptions {
    /// Keeps only the options that are known to do nothing but shape the code. The text comes from
    /// the untrusted input, so no option that could name a file is passed on.
    pub fn parse(text: &str) -> Self {
        let (mut options, mut words) = (Self::default(), text.split_whitespace());
        while let Some(word) = words.next() {
            let (name, value) = word.trim_start_matches('-').split_once('=').unzip();
            match name.unwrap_or(word.trim_start_matches('-')) {
                "c" | "compile-only" => options.is_relocatable = true,
                "v" | "verbose" | "w" | "O3" | "m64" | "generate-line-info" | "lineinfo" => {}
                name if name.starts_with("warn-") || name == "Werror" => {}
                name @ ("O0" | "O1" | "O2") => options.words.push(format!("-{name}")),
                name @ ("fmad" | "maxrregcount" | "dlcm" | "dscm") => {
                    match value
                        .or_else(|| words.next())
                        .filter(|value| value.chars().all(char::is_alphanumeric))
                    {
                        Some(value) => options.words.push(format!("-{name}={value}")),
                        None => options.has_unsupported = true,
                    }
                }
                _ => options.has_unsupported = true,
            }
        }
        options
    }
}

impl Assemblers {
    /// Every ptxas on `PATH`, in the toolkits and in these folders of Python packages.
    pub fn installed(packages: &[PathBuf]) -> Self {
        let paths = toolkit_search::programs("ptxas", packages);
        Self {
            ptxas: paths.iter().filter_map(|path| Assembler::ptxas(path)).collect(),
            ..Self::default()
        }
    }

    /// Only this ptxas.
    pub fn ptxas(path: &Path) -> Result<Self> {
        let ptxas = Assembler::ptxas(path).ok_or_else(|| RepairError::NotPtxas(path.to_owned()))?;
        Ok(Self { ptxas: vec![ptxas], ..Self::default() })
    }

    /// Adds this machine's driver, if it turns out to have one.
    pub fn with_driver(self, prober: Prober) -> Self {
        Self { prober: Some(prober), ..self }
    }

    fn gpus(&self) -> &[Assembler] {
        let ask = || {
            let prober = self.prober.as_ref()?;
            let probe = prober.identify(Instant::now() + START_DEADLINE).ok()?;
            let (release, driver) = (probe.cuda?, probe.driver()?);
            let assemblers = probe.gpus.iter().zip(0..).filter_map(|(gpu, index)| {
                let (prober, driver, gpu) =
                    (prober.clone(), driver.clone(), gpu.identity.as_ref()?.capability);
                Some(Assembler {
                    release,
                    program: AssemblerKind::Driver { prober, driver, index, gpu },
                })
            });
            Some(assemblers.collect())
        };
        self.gpus.get_or_init(|| ask().unwrap_or_default())
    }

    /// The first suitable assembler that knows this ISA, or else the newest suitable one.
    pub(crate) fn best(
        &self,
        isa: PtxVersion,
        is_suitable: impl Fn(&Assembler) -> bool,
    ) -> Option<&Assembler> {
        let all = || {
            let gpus = std::iter::once_with(|| self.gpus()).flatten();
            self.ptxas.iter().chain(gpus).filter(|assembler| is_suitable(assembler))
        };
        all()
            .find(|assembler| assembler.limit(isa) == isa)
            .or_else(|| all().max_by_key(|assembler| assembler.release))
    }
}

impl Assembler {
    fn ptxas(path: &Path) -> Option<Self> {
        let release = release_of(path.to_str()?, Instant::now() + START_DEADLINE)?;
        Some(Self { release, program: AssemblerKind::Ptxas(path.to_owned()) })
    }

    pub fn release(&self) -> CudaVersion {
        self.release
    }

    pub fn is_ptxas(&self) -> bool {
        matches!(self.program, AssemblerKind::Ptxas(_))
    }

    /// This ISA, or the newest that the assembler knows if that is older.
    pub fn limit(&self, isa: PtxVersion) -> PtxVersion {
        self.release.branch().isa().map_or(isa, |newest| newest.min(isa))
    }

    pub fn builds_for(&self, target: Target) -> bool {
        match &self.program {
            AssemblerKind::Driver { gpu, .. } => *gpu == target.capability,
            AssemblerKind::Ptxas(_) => {
                target.first_toolkit().is_some_and(|first| first <= self.release)
                    && !target.capability.is_dropped_by(self.release)
            }
        }
    }

    /// Whether the assembler can make the cubin that these options ask for.
    pub fn supports(&self, options: &CompilerOptions) -> bool {
        !options.has_unsupported
            && !options.is_relocatable
            && (self.is_ptxas() || options.words.is_empty())
    }

    /// The target to assemble for, in order to check PTX for a GPU. An assembler checks each
    /// instruction against the text's own `.target`, so one that has dropped the GPU can still check
    /// the text by assembling it for a higher target.
    pub fn target_for(&self, image: Image, gpu: Capability) -> Option<Target> {
        let Target { capability, suffix } = image.target;
        let higher =
            Capability::known().filter(|known| suffix == Suffix::None && *known >= capability);
        let mut targets = [gpu, capability]
            .into_iter()
            .chain(higher)
            .map(|capability| Target { capability, suffix });
        let knows_target = image.target.first_toolkit().is_some_and(|first| first <= self.release);
        targets.find(|target| knows_target && self.builds_for(*target))
    }

    /// Assembles a PTX module. An error means that the assembler failed, and not that it refused the code.
    pub fn assemble(
        &self,
        text: &[u8],
        target: Target,
        options: &CompilerOptions,
    ) -> Result<AssemblerOutput> {
        let mut input = scratch::file()?;
        input.write_all(text).map_err(scratch::failure)?;
        input.rewind()?;
        let outcome = match &self.program {
            AssemblerKind::Ptxas(path) => run_ptxas(path, input, target, options),
            AssemblerKind::Driver { prober, index, .. } => {
                run_driver(prober, *index, input, options)
            }
        };
        outcome.map_err(|error| RepairError::InAssembler {
            assembler: self.to_string(),
            error: Box::new(error),
        })
    }
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

/// Gives ptxas its input and a place for its output, and returns the way to open that output.
#[cfg(unix)]
fn name_files(
    command: &mut Command,
    input: File,
) -> Result<impl FnOnce() -> io::Result<File> + use<>> {
    let cubin = scratch::file()?;
    command.args(["/dev/stdin", "-o", "/dev/stdout"]).stdin(input).stdout(cubin.try_clone()?);
    Ok(|| Ok(cubin))
}

/// Windows has no path for a standard stream, so there the files need names.
#[cfg(windows)]
fn name_files(
    command: &mut Command,
    mut input: File,
) -> Result<impl FnOnce() -> io::Result<File> + use<>> {
    let folder = tempfile::tempdir()?;
    let [ptx, cubin] = ["input.ptx", "output.cubin"].map(|name| folder.path().join(name));
    io::copy(&mut input, &mut File::create(&ptx)?)?;
    command.arg(ptx).arg("-o").arg(&cubin).stdout(std::process::Stdio::null());
    Ok(move || {
        let (mut copy, _folder) = (tempfile::tempfile()?, folder);
        io::copy(&mut File::open(cubin)?, &mut copy).map(|_| copy)
    })
}

fn run_ptxas(
    path: &Path,
    input: File,
    target: Target,
    options: &CompilerOptions,
) -> Result<AssemblerOutput> {
    let (log, mut command) = (scratch::file()?, Command::new(path));
    command.args(["-arch", &format!("sm_{target}")]);
    let open_cubin = name_files(&mut command, input)?;
    command.args(&options.words).args(options.is_relocatable.then_some("-c")).env("LC_ALL", "C");
    let mut child = command.stderr(log.try_clone()?).spawn()?;
    let Some(status) = cuready_os::wait_until(&mut child, Instant::now() + DEADLINE)? else {
        child.kill().and(child.wait())?;
        return Err(RepairError::Io(io::ErrorKind::TimedOut.into()));
    };
    let log = String::from_utf8_lossy(&contents(log)?).into_owned();
    let blames_machine = |line: &&str| MACHINE_FAILURES.iter().any(|words| line.contains(words));
    if let Some(line) = log.lines().find(blames_machine) {
        return Err(RepairError::AssemblerLacksResources(line.to_owned()));
    }
    match status.code() {
        Some(0) => Ok(AssemblerOutput::Built(whole_cubin(open_cubin()?)?, log)),
        Some(_) if log.contains("ptxas") => Ok(AssemblerOutput::Refused(log)),
        _ => Err(RepairError::AssemblerCrashed { status, log: shortened(log.trim()) }),
    }
}

/// ptxas reports success even if the disk was too full to take its output.
fn whole_cubin(file: File) -> Result<Vec<u8>> {
    let bytes = contents(file)?;
    match cubin::Header::parse(&bytes) {
        Ok(header) if header.len <= bytes.len() as u64 => Ok(bytes),
        _ => Err(scratch::failure(RepairError::AssemblerOutputCut)),
    }
}

fn run_driver(
    prober: &Prober,
    gpu: u32,
    mut file: File,
    options: &CompilerOptions,
) -> Result<AssemblerOutput> {
    // Modules are compiled in parallel, each in a child process. A GPU that is full or in exclusive
    // mode has room for only one, so a child that fails to start is tried again alone.
    static GPU: RwLock<()> = RwLock::new(());
    let mut compile =
        || file.rewind().and_then(|()| prober.compile(gpu, &file, Instant::now() + DEADLINE));
    let shared = GPU.read().unwrap_or_else(PoisonError::into_inner);
    let mut compiled = compile()?;
    drop(shared);
    if matches!(compiled, Compiled::Unable) {
        let _alone = GPU.write().unwrap_or_else(PoisonError::into_inner);
        compiled = compile()?;
    }
    Ok(match compiled {
        Compiled::Done => AssemblerOutput::Built(contents(file)?, String::new()),
        Compiled::Refused(error, log) => match error.code() {
            // The code itself compiled. The symbols that it lacks are in the link's other inputs.
            _ if options.is_relocatable && error.call == "cuLinkComplete" => {
                AssemblerOutput::Built(Vec::new(), String::new())
            }
            Some(code)
                if REFUSED.contains(&code) || NOT_LINKED.contains(&code) && !log.is_empty() =>
            {
                AssemblerOutput::Refused(format!("{log}\n{error}"))
            }
            _ => AssemblerOutput::Absent,
        },
        Compiled::Unable => AssemblerOutput::Absent,
    })
}

impl fmt::Display for Assembler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.program {
            AssemblerKind::Ptxas(_) => write!(f, "ptxas {}", self.release),
            AssemblerKind::Driver { driver, .. } => write!(f, "the compiler of {driver}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_options_that_shape_the_code_are_passed_on() {
        let options =
            CompilerOptions::parse("-O2 -v --compile-only  --fmad false -maxrregcount=40 ");
        assert_eq!(options.words, ["-O2", "-fmad=false", "-maxrregcount=40"]);
        assert!(options.is_relocatable && !options.has_unsupported);
        for text in ["-o out.cubin", "--options-file=list", "-dlcm=../x", "--fmad"] {
            let options = CompilerOptions::parse(text);
            assert!(options.words.is_empty() && options.has_unsupported, "{text}");
        }
    }
}
