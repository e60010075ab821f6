//! Joins a command's messages with the files that it loaded and with its host.
//!
//! `reported` judges a program that printed a CUDA failure. `unreported` judges one that printed none,
//! by the driver's log, the program's files and the host. `docs/run.md` has the outcomes as a table.

mod code;
mod libcuda;
mod messages;
mod packages;
mod reported;
mod unreported;

use cuready_arch::CudaVersion;
use cuready_finding::{Cause, Confidence, Finding, Severity};
use cuready_log::Log;
use cuready_model::host::Snapshot;

use self::code::CODE_CAUSES;
pub use self::code::{Suspect, Tie};
pub use self::libcuda::LoadedDriver;
pub use self::messages::Messages;
use self::messages::Topic;
use crate::host;
use crate::log::{CheckedHost, LogAnalysis};
use crate::program::CompatSite;

/// The first driver that logs its failures to `CUDA_LOG_FILE`.
const FIRST_TO_LOG: CudaVersion = CudaVersion::new(12, 9);

/// A command that has ended.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// What the command and the driver wrote.
    pub messages: &'a Messages,
    /// Whether the command failed. Being stopped by the user is no failure.
    pub has_failed: bool,
    /// Its script, or else its program that used CUDA.
    pub program: Option<&'a str>,
    /// Each libcuda that it loaded.
    pub drivers: &'a [LoadedDriver],
    /// Whether one of its processes was seen with a CUDA context.
    pub had_context: bool,
    /// How many files its processes loaded, counting only processes that loaded a CUDA library.
    pub library_count: usize,
}

impl Run<'_> {
    /// The weakest tie for which a file is worth scanning, or `None` if no file is.
    pub fn weakest_tie(&self) -> Option<Tie> {
        if let Some(logs) = reported::failures(self) {
            let analysis = LogAnalysis::new(&logs, None);
            let is_of_code = CODE_CAUSES.iter().any(|cause| analysis.allows(*cause));
            Some(if is_of_code { Tie::Nearby } else { Tie::Named })
        } else if !self.messages.driver_logged(Topic::Code) {
            self.has_failed.then_some(Tie::Program)
        } else if self.has_failed_silently() {
            Some(Tie::Nearby)
        } else if self.messages.kernels().is_empty() {
            Some(Tie::Program)
        } else {
            Some(Tie::Loaded)
        }
    }

    /// Whether there may be anything to find. If not, the host and its GPUs are left alone.
    pub fn is_suspect(&self, suspects: &[Suspect]) -> bool {
        reported::failures(self).is_some()
            || self.drivers.iter().any(|driver| self.has_failed || driver.file.is_stub())
            || (self.messages.driver_logged(Topic::Start) && !self.had_context)
            || self.messages.driver_logged(Topic::Fault)
            || (self.messages.driver_logged(Topic::Code)
                && (self.has_failed || suspects.iter().any(Suspect::has_code)))
    }

    /// The findings, root cause first.
    pub fn findings(&self, host: &Snapshot, suspects: &[Suspect]) -> Vec<Finding> {
        let snapshot = &*libcuda::as_the_program_saw(host, self.drivers);
        let failures = reported::failures(self);
        tracing::debug!(
            failed = self.has_failed,
            printed_cuda_failure = failures.is_some(),
            loaded_libcuda = self.ran_here(),
            had_context = self.had_context,
            "the command has ended"
        );
        let findings = match failures {
            Some(logs) => reported::findings(self, &logs, snapshot, suspects),
            None => unreported::findings(self, snapshot, suspects),
        };
        let mut findings = match self.has_failed {
            true => findings,
            false => one_warning(
                findings,
                "the program did not fail, so it may have gone on without the GPU",
            ),
        };
        let (gpus, _) = crate::check::machine(&snapshot.probe);
        let site = CompatSite::of_host(snapshot, &gpus).filter(|_| self.ran_here());
        site.inspect(|site| site.offer(&mut findings));
        findings.into_iter().map(|finding| self.name_program(finding)).collect()
    }

    /// The findings of the program's own messages, for when the host cannot be checked.
    pub fn findings_without_host(&self) -> Vec<Finding> {
        let logs = reported::failures(self).filter(|_| self.has_failed);
        logs.map_or(Vec::new(), |logs| LogAnalysis::new(&logs, None).findings(None))
    }

    fn has_failed_silently(&self) -> bool {
        self.has_failed && self.messages.is_silent()
    }

    /// Whether the command was seen to load this host's driver. The messages of `docker run`, `srun`
    /// or `ssh` come from elsewhere, so a check of this host says nothing about them.
    fn ran_here(&self) -> bool {
        !self.drivers.is_empty()
    }

    fn analyse<'a>(&self, logs: &'a [Log], snapshot: &Snapshot) -> LogAnalysis<'a> {
        LogAnalysis::new(logs, self.ran_here().then_some(snapshot))
    }

    /// Chooses among the causes of the logs' failures by `known`, the findings for the host and the files.
    fn decide(
        &self,
        analysis: LogAnalysis,
        snapshot: &Snapshot,
        known: &[Finding],
    ) -> Vec<Finding> {
        analysis.findings(Some(CheckedHost {
            snapshot,
            findings: known,
            is_certain: self.ran_here(),
        }))
    }

    /// What is wrong with the host, if the command is known to have run on it.
    fn host_findings(&self, analysis: &LogAnalysis, snapshot: &Snapshot) -> Vec<Finding> {
        // A program that found no libcuda to load leaves no sign of having run here.
        let lacks_driver = snapshot.probe.library.is_none()
            && (analysis.favours(Cause::DriverMissing) || analysis.favours(Cause::DriverTooOld));
        let found = host::findings(snapshot);
        if self.ran_here() {
            found
        } else if lacks_driver {
            found.into_iter().map(|finding| finding.at_best(Confidence::Likely)).collect()
        } else {
            Vec::new()
        }
    }

    /// Names the program if the fault is in what the program does, and not in one of its files.
    fn name_program(&self, finding: Finding) -> Finding {
        let is_its_doing = matches!(
            finding.cause,
            Cause::ForkedContext | Cause::DeviceOrdinal | Cause::DeviceHidden | Cause::KernelFault
        );
        let Some(program) = self.program.filter(|_| is_its_doing) else { return finding };
        let mut finding = finding.evidence([format!("the program is {program}")]);
        // Hidden GPUs are about a variable, and the program is only where it may have been set.
        if finding.cause != Cause::DeviceHidden {
            finding.subject.file.get_or_insert_with(|| program.to_owned());
        }
        finding
    }
}

fn driver_keeps_log(snapshot: &Snapshot) -> bool {
    snapshot.probe.cuda >= Some(FIRST_TO_LOG)
}

/// The first finding alone, as a warning. `why` says why it is not an error.
fn one_warning(findings: Vec<Finding>, why: &str) -> Vec<Finding> {
    let first = findings.into_iter().next();
    Vec::from_iter(first.map(|finding| finding.severity(Severity::Warning).evidence([why])))
}
