//! The GPUs and the driver that `repair`, `find` and `fix` work for.

use std::{fmt, slice};

use cuready_arch::{Capability, Driver, Gpu};
use cuready_model::host::Probe;

use crate::program::Question;
use crate::{check, listed};

/// Some kinds of GPU, and their driver. Displays as `the Tesla K80 (sm_37) with driver 470`.
pub struct ChosenGpus {
    /// There is at least one, and no two have the same capability.
    pub gpus: Vec<Gpu>,
    /// The driver. Without one, the newest for each GPU is assumed.
    pub driver: Option<Driver>,
    /// Whether the driver was seen to drive such GPUs on this host.
    is_real: bool,
}

/// The same for one GPU.
pub struct ChosenGpu {
    /// The GPU.
    pub gpu: Gpu,
    /// The driver. Without one, the newest for the GPU is assumed.
    pub driver: Option<Driver>,
    is_real: bool,
}

/// Why the user has to name a GPU.
#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    /// The host has no GPU that works.
    #[error("no GPU answers on this machine")]
    NoGpu,
    /// The host has GPUs of these different kinds.
    #[error("this machine has more than one kind of GPU: {}", listed(.0))]
    SeveralKinds(Vec<Gpu>),
}

impl ChosenGpus {
    /// Takes from this host whatever the user did not name. `probe` is called only if that is needed.
    pub fn new(
        named: Vec<Gpu>,
        driver: Option<Driver>,
        probe: impl FnOnce() -> Option<Probe>,
    ) -> Result<Self, ChoiceError> {
        let probe = if !named.is_empty() && driver.is_some() { None } else { probe() };
        let (host_gpus, host_driver) = probe.as_ref().map(check::machine).unwrap_or_default();
        let mut gpus = if named.is_empty() { host_gpus.clone() } else { named };
        gpus.sort_by_key(|gpu| gpu.capability);
        gpus.dedup_by_key(|gpu| gpu.capability);
        if gpus.is_empty() {
            return Err(ChoiceError::NoGpu);
        }
        let is_here = |gpu: &Gpu| host_gpus.iter().any(|own| own.capability == gpu.capability);
        let is_real = driver.is_none() && gpus.iter().all(is_here);
        let chosen = Self { gpus, driver: if is_real { host_driver } else { driver }, is_real };
        tracing::debug!(is_this_machine = is_real, "the question is about {chosen}");
        Ok(chosen)
    }

    /// Fails unless there is one kind of GPU.
    pub fn only(self) -> Result<ChosenGpu, ChoiceError> {
        let [gpu] = self.gpus.try_into().map_err(ChoiceError::SeveralKinds)?;
        Ok(ChosenGpu { gpu, driver: self.driver, is_real: self.is_real })
    }

    /// Each of the GPUs by itself.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        self.gpus.iter().map(|gpu| Self {
            gpus: vec![gpu.clone()],
            driver: self.driver.clone(),
            is_real: self.is_real,
        })
    }

    /// Their capabilities.
    pub fn capabilities(&self) -> Vec<Capability> {
        self.gpus.iter().map(|gpu| gpu.capability).collect()
    }

    /// Asks whether a target runs on these GPUs.
    pub fn question(&self) -> Question<'_> {
        question(&self.gpus, self.driver.as_ref(), self.is_real)
    }
}

impl ChosenGpu {
    /// Asks whether a target runs on this GPU.
    pub fn question(&self) -> Question<'_> {
        question(slice::from_ref(&self.gpu), self.driver.as_ref(), self.is_real)
    }
}

fn question<'a>(gpus: &'a [Gpu], driver: Option<&'a Driver>, is_real: bool) -> Question<'a> {
    Question { gpus, driver, is_real, ..Question::default() }
}

fn describe(f: &mut fmt::Formatter<'_>, question: Question) -> fmt::Result {
    f.write_str(&listed(question.gpus))?;
    question.driver.iter().try_for_each(|driver| write!(f, " with {driver}"))
}

impl fmt::Display for ChosenGpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe(f, self.question())
    }
}

impl fmt::Display for ChosenGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe(f, self.question())
    }
}
