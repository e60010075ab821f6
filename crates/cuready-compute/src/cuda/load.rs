//! Loads a module on a GPU. This picks the image that fits best or, if none fits, lowers some PTX:
//! it rewrites the PTX's header for an older target or ISA, and lets the driver check the rest.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use cuready_arch::{Fit, Image, distance, fit, lower};
use cuready_cache::KERNELS;
use cuready_diagnose::runtime;
use cuready_driver::{Context, Failure, LoadError, LoadedModule};
use cuready_expr::{Fold, Program};
use cuready_image::{Signature, ptx};

use super::gpu::{Gpu, GpuModule};
use super::judge;
use crate::client::Client;
use crate::error::bail;
use crate::module::{Content, ModuleFile, ModuleImage, find_kernel, nvrtc};
use crate::sync::locked;
use crate::{Cause, Confidence, Error, Finding, Module, Result, Severity};

/// The status codes with which the driver rejects one image, so that another may still load.
const INVALID_IMAGE: i32 = 200;
const NO_BINARY: i32 = 209;
const INVALID_PTX: i32 = 218;
const PTX_TOO_NEW: i32 = 222;
/// Undefined symbols, as the linker reports them.
const NOT_LINKED: [i32; 3] = [300, 500, 999];

impl GpuModule {
    pub fn signature(&self, kernel: &str, module: &Module) -> Result<&Signature> {
        find_kernel(self.kernels.iter(), kernel, module.name())
    }
}

/// The lock is held while the module loads, so that other workers wait and do not compile it too.
fn get_or_load<K: Eq + Hash>(
    loaded: &Mutex<HashMap<K, Arc<GpuModule>>>,
    key: K,
    load: impl FnOnce() -> Result<GpuModule>,
) -> Result<Arc<GpuModule>> {
    let mut loaded = locked(loaded);
    match loaded.get(&key) {
        Some(module) => Ok(module.clone()),
        None => Ok(loaded.entry(key).or_insert(Arc::new(load()?)).clone()),
    }
}

impl Gpu {
    /// A user's module, which is loaded on first use.
    pub fn module(
        &self,
        module: &Module,
        context: &Context<'static>,
        client: &Client,
    ) -> Result<Arc<GpuModule>> {
        get_or_load(&self.modules, module.digest(), || self.load(module, context, client))
    }

    /// The kernel for a dataset's program, which is written and loaded on first use.
    pub fn generated(
        &self,
        program: &Program,
        folds: Option<&[Fold]>,
        context: &Context<'static>,
        client: &Client,
    ) -> Result<Arc<GpuModule>> {
        use cuready_expr::ptx::{map, reduce};
        get_or_load(&self.generated, (program.clone(), folds.map(Vec::from)), || {
            let text = folds.map_or_else(|| map(program), |folds| reduce(program, folds));
            self.load_generated(text, context, client)
        })
    }

    pub(super) fn load_generated(
        &self,
        ptx: String,
        context: &Context<'static>,
        client: &Client,
    ) -> Result<GpuModule> {
        self.load(&Module::from_bytes("a generated kernel", ptx)?, context, client)
    }

    fn load(
        &self,
        module: &Module,
        context: &Context<'static>,
        client: &Client,
    ) -> Result<GpuModule> {
        let loader = Loader { name: module.name(), gpu: self, context, client };
        match module.content() {
            Content::Built(code) => loader.load(code),
            Content::Source { text, options } => {
                let (named, folders) =
                    ((module.name(), module.digest()), &client.options.library_folders);
                let ptx =
                    nvrtc::compile(named, text, options, self.info.identity.capability, folders)?;
                match ModuleFile::read(ptx) {
                    Ok(code) => loader.load(&code),
                    Err(problem) => {
                        bail!("NVRTC's output for {} cannot be read: {problem}", module.name())
                    }
                }
            }
        }
    }
}

struct Loader<'a> {
    name: &'a str,
    gpu: &'a Gpu,
    context: &'a Context<'static>,
    client: &'a Client,
}

/// An image to try and, if it must be lowered, what it becomes.
type Attempt<'a> = (&'a ModuleImage, Option<Image>);

impl Loader<'_> {
    fn load(&self, code: &ModuleFile) -> Result<GpuModule> {
        let mut first_failure = None;
        for attempt @ (unpacked, lowered) in self.attempts(code) {
            match self.try_image(code, attempt) {
                Ok(module) => {
                    let kernels =
                        unpacked.kernels.iter().chain(code.signatures()).cloned().collect();
                    let note = lowered.map(|lowered| self.lowering_note(unpacked.image, lowered));
                    return Ok(GpuModule { code: module, kernels, note });
                }
                Err(failure) if is_about_image(&failure) => {
                    first_failure.get_or_insert((attempt, failure));
                }
                Err(failure) => return Err(self.gpu.explain(failure.error, self.client)),
            }
        }
        Err(match first_failure {
            Some((attempt, failure)) => self.rejection(code, attempt, failure),
            None => self.no_fitting_image(code).into(),
        })
    }

    /// The images to try: those that fit, best first, and then the PTX that is nearest to fitting.
    fn attempts<'c>(&self, code: &'c ModuleFile) -> Vec<Attempt<'c>> {
        let (gpu, branch) = (self.gpu.info.identity.capability, self.gpu.driver.version.branch());
        let ranked = |unpacked: &'c ModuleImage| {
            let (rank, lowered) = match fit(&unpacked.image, gpu, Some(branch)) {
                Fit::No(_) => (None, Some(lower(unpacked.image, gpu, Some(branch))?)),
                fitting @ (Fit::Native | Fit::Jit | Fit::Unknown) => (Some(Reverse(fitting)), None),
            };
            Some(((Reverse(rank), distance(unpacked.image.target, gpu)), (unpacked, lowered)))
        };
        let mut attempts: Vec<_> = code.images.iter().filter_map(ranked).collect();
        attempts.sort_by_key(|(rank, _)| *rank);
        attempts.into_iter().map(|(_, attempt)| attempt).collect()
    }

    fn try_image(
        &self,
        code: &ModuleFile,
        (unpacked, lowered): Attempt,
    ) -> Result<LoadedModule<'static>, LoadError> {
        let bytes = unpacked.bytes().unwrap_or(code.bytes());
        let load = |bytes: &[u8]| {
            // SAFETY: the bytes are PTX text, an image whose lengths `ModuleFile::read` has
            // checked, or a cubin from the driver's own compiler, whose checksum the cache has
            // verified.
            #[allow(unsafe_code)]
            unsafe { self.context.load(bytes) }
                .map_err(|error| LoadError { error, log: String::new() })
        };
        if unpacked.image.is_sass() {
            return load(bytes);
        }
        let lowered = lowered.and_then(|image| ptx::retarget(bytes, image.isa()?, image.target));
        let text = lowered.as_deref().unwrap_or(bytes);
        let device =
            format!("{} {}", self.gpu.info.identity.capability, self.gpu.driver.fingerprint);
        let key = cuready_cache::digest(&[b"cubin", device.as_bytes(), text]);
        if let Some(module) = KERNELS.get(&key).and_then(|cubin| load(&cubin).ok()) {
            return Ok(module);
        }
        let cubin = match self.context.compile(text) {
            // Drivers before CUDA 6.5 have no linker, so they compile while loading and the result
            // cannot be cached.
            Err(failure) if failure.error.failure == Failure::NoSymbol => return load(text),
            compiled => compiled?,
        };
        KERNELS.put(&key, &cubin);
        load(&cubin)
    }

    fn lowering_note(&self, built: Image, lowered: Image) -> Finding {
        let cause =
            if built.target == lowered.target { Cause::PtxTooNew } else { Cause::NoKernelImage };
        let (from, to) = (built.described(), lowered.described());
        let mut note =
            Finding::new(cause, format!("{} was lowered from {from} to {to}", self.name))
                .severity(Severity::Note)
                .evidence([format!(
                    "it runs on {} under {}, whose compiler accepted every instruction",
                    self.gpu.info, self.gpu.driver.version
                )]);
        if built.target != lowered.target {
            note = note.evidence([format!(
                "code that its source selects with __CUDA_ARCH__ is still the code for {built}"
            )]);
        }
        if built.target.capability.major() >= 7 && lowered.target.capability.major() < 7 {
            note = note.evidence([
                "on GPUs before Volta, a thread that waits for another in its warp can hang",
            ]);
        }
        note.advice(format!("Build it for {to} to remove this note"))
    }

    /// The finding that `cuready check` would give for the file on this GPU.
    fn no_fitting_image(&self, code: &ModuleFile) -> Finding {
        let (identity, driver) = (&self.gpu.info.identity, &self.gpu.driver);
        let failure = runtime::Failure::Load {
            module: cuready_scan::scan_bytes(self.name, code.bytes()).into(),
            gpu: (identity.name.clone(), identity.capability),
            driver: (driver.cuda_version, driver.version.version().cloned()),
        };
        judge::first_error(failure, self.client).unwrap_or_else(|| {
            Finding::new(
                Cause::NoKernelImage,
                format!("{} has no code for {}", self.name, self.gpu.info),
            )
            .evidence(code.images.iter().map(|held| format!("it has {}", held.image.described())))
            .advice(format!("Rebuild it for {}", identity.capability))
        })
    }

    fn rejection(
        &self,
        code: &ModuleFile,
        (unpacked, lowered): Attempt,
        failure: LoadError,
    ) -> Error {
        let LoadError { error, log } = failure;
        let log_lines: Vec<_> =
            log.lines().map(str::trim).filter(|line| !line.is_empty()).take(8).collect();
        let name = self.name;
        let finding = match (lowered, error.code()) {
            (Some(lowered), _) => self
                .no_fitting_image(code)
                .evidence([format!("it cannot be lowered to {}:", lowered.described())]),
            (_, Some(PTX_TOO_NEW)) => Finding::new(
                Cause::PtxTooNew,
                format!("the driver is too old for the PTX of {name}"),
            )
            .advice("Upgrade the driver, or build with an older toolkit"),
            _ if !unpacked.image.is_sass() => {
                Finding::new(Cause::InvalidPtx, format!("the PTX of {name} does not compile"))
                    .advice("Fix the line that the compiler names, or generate the PTX again")
            }
            _ => Finding::new(
                Cause::NoKernelImage,
                format!("the driver rejects the {} code of {name}", unpacked.image),
            )
            .confidence(Confidence::Possible)
            .evidence([format!(
                "its header matches {}, so the code may be damaged or not yet linked",
                self.gpu.info
            )])
            .advice(format!(
                "Build it again for {}, and include PTX",
                self.gpu.info.identity.capability
            )),
        };
        finding.evidence(log_lines).evidence([error.to_string()]).into()
    }
}

fn is_about_image(LoadError { error, log }: &LoadError) -> bool {
    error.code().is_some_and(|code| {
        matches!(code, INVALID_IMAGE | NO_BINARY | INVALID_PTX | PTX_TOO_NEW)
            || NOT_LINKED.contains(&code) && !log.is_empty()
    })
}
