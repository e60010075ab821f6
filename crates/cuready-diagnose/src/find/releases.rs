//! What a search through one package's releases has shown.

use cuready_arch::Driver;
use cuready_catalogue::frameworks::{Framework, Wanted};
use cuready_catalogue::releases::release_numbers;
use cuready_finding::{
    Action, Cause, Confidence, Finding, Fix, Install, Requirement, Scope, Severity, Subject,
};
use cuready_model::inventory::{Inventory, Problem};

use super::explain::over_budget;
use super::{Goal, JudgedRelease};
use crate::program::{Verdict, install_framework};

/// After this many wheels that cannot be read, the server is taken to be at fault.
const MAX_UNREADABLE: usize = 3;

/// A search for the newest release of a package that runs on some GPUs. The caller fills in
/// `releases` as it scans them.
pub struct ReleaseSearch<'a> {
    /// The package's normalised name.
    pub package: &'a str,
    /// The same with the extras that were asked for, as in `jax[cuda12]`.
    pub package_with_extras: String,
    /// The Python and the system that wheels are chosen for, in words.
    pub platform: String,
    /// Whether the user or the GPU chose the system, which the catalogue's builds may not be made for.
    pub is_for_other_system: bool,
    /// Where it must run, and how well.
    pub goal: Goal<'a>,
    /// Whether each wheel is scanned with the CUDA libraries that it requires.
    pub with_dependencies: bool,
    /// How many bytes may be downloaded.
    pub budget: u64,
    /// Whether the search stopped because the next wheel would have exceeded the budget.
    pub is_over_budget: bool,
    /// Every release, the newest first.
    pub releases: Vec<Release>,
}

/// One release of the package.
pub struct Release {
    /// Its version.
    pub version: String,
    /// The index that has it, if the installer must be told.
    pub index_url: Option<String>,
    /// What is known of it.
    pub state: ReleaseState,
}

/// What is known of one release.
#[derive(Clone)]
pub enum ReleaseState {
    /// Its wheel was scanned.
    Scanned(JudgedRelease),
    /// It has a wheel that could be scanned.
    NotScanned,
    /// Its publisher has withdrawn it.
    Yanked,
    /// It has no wheel for the platform.
    NoWheel,
    /// Its wheel could not be fetched or read.
    Unreadable(Problem),
}

/// The result of a search.
pub struct SearchAnswer {
    /// The newest release that is known to run.
    pub release: Option<ChosenRelease>,
    /// What to beware of in that release, or why there is none.
    pub findings: Vec<Finding>,
    /// The releases that could not be read, and so may have been a better answer.
    pub problems: Vec<Problem>,
    /// False if the budget or those problems leave the answer open.
    pub is_complete: bool,
}

/// The release that a search advises.
pub struct ChosenRelease {
    /// Its position among the releases.
    pub position: usize,
    /// Its verdict on the GPU.
    pub verdict: Verdict,
    /// How to install it.
    pub install: Fix,
}

impl ReleaseState {
    /// The judgement, if the release was scanned.
    pub fn judged(&self) -> Option<&JudgedRelease> {
        if let Self::Scanned(release) = self { Some(release) } else { None }
    }

    /// Why it could not be read.
    pub fn problem(&self) -> Option<&Problem> {
        if let Self::Unreadable(problem) = self { Some(problem) } else { None }
    }
}

impl ReleaseSearch<'_> {
    /// Whether scanning cannot help: the driver does not support the GPU, or the server is failing.
    pub fn is_hopeless(&self) -> bool {
        !self.goal.wrong_driver().is_empty()
            || self.states().filter_map(ReleaseState::problem).count() >= MAX_UNREADABLE
    }

    /// Judges the scan of one release, unless it could not be read in full.
    pub fn judge(&self, inventory: &Inventory) -> ReleaseState {
        if let Some(problem) = inventory.problems.first() {
            return ReleaseState::Unreadable(problem.clone());
        }
        ReleaseState::Scanned(self.goal.judge(inventory))
    }

    /// Concludes the search.
    pub fn answer(&self) -> SearchAnswer {
        let release = self.states().enumerate().find_map(|(position, state)| {
            Some((position, state.judged().filter(|release| release.failure.is_none())?))
        });
        // An unreadable release that is older than the answer matters only if it ended the search.
        let relevant = match release {
            Some((position, _)) if !self.is_hopeless() => position,
            _ => self.releases.len(),
        };
        let problems: Vec<_> =
            self.states().take(relevant).filter_map(ReleaseState::problem).cloned().collect();
        let wrong_driver = self.goal.wrong_driver();
        let over_budget = || over_budget(self.budget).about(self.subject());
        let findings = match release {
            Some((position, release)) => {
                let doubt = self.is_over_budget.then(|| over_budget().severity(Severity::Warning));
                let newer = self.newer_build(position);
                doubt.into_iter().chain(release.findings.clone()).chain(newer).collect()
            }
            None if !wrong_driver.is_empty() => wrong_driver,
            None if self.is_over_budget => vec![over_budget()],
            None if !problems.is_empty() => Vec::new(),
            None => vec![self.none_runs()],
        };
        let is_complete = !self.is_over_budget && problems.is_empty();
        let release = release.map(|(position, judged)| ChosenRelease {
            position,
            verdict: judged.verdict,
            install: self.install(&self.releases[position]),
        });
        SearchAnswer { release, findings, problems, is_complete }
    }

    fn states(&self) -> impl Iterator<Item = &ReleaseState> {
        self.releases.iter().map(|release| &release.state)
    }

    fn install(&self, Release { version, index_url, state }: &Release) -> Fix {
        let requirement = Requirement::exactly(&self.package_with_extras, version);
        let pin = state.judged().and_then(|judged| judged.pin.clone());
        let install = Install {
            index: index_url.clone(),
            ..Install::new(self.goal.setup.python_installer, [requirement].into_iter().chain(pin))
        };
        let text = format!("Install {} {version}", self.package);
        Fix::new(text, Action::Install(install), &self.goal.setup)
    }

    /// The note for a build on the makers' own index that is newer than the release at `position`.
    fn newer_build(&self, position: usize) -> Option<Finding> {
        let framework = Framework::of_distribution(self.package)?;
        let mut builds = self.goal.builds_of(framework).into_iter();
        let build = builds
            .find(|build| build.installs_in_one_step())
            .filter(|build| build.index().is_some())?;
        let Release { version, index_url, .. } = &self.releases[position];
        let has_passed_over = self.states().take(position).any(|state| state.judged().is_some());
        if !has_passed_over
            || index_url.is_some()
            || release_numbers(build.releases.1) <= release_numbers(version)
        {
            return None;
        }
        let summary =
            format!("a newer release of {} runs in another of its makers' builds", self.package);
        let note = self
            .finding(Cause::NoKernelImage, summary)
            .severity(Severity::Note)
            .confidence(Confidence::Likely);
        Some(self.add_known_build(note)).filter(|note| !note.fixes.is_empty())
    }

    /// If the package belongs to a framework, adds the build that the catalogue knows to run. That
    /// build is often on another index, or has another name.
    fn add_known_build(&self, finding: Finding) -> Finding {
        let Some(framework) = Framework::of_distribution(self.package) else { return finding };
        let (gpus, driver) = (self.goal.gpus.capabilities(), self.goal.gpus.driver.as_ref());
        let wanted =
            Wanted { gpus: &gpus, driver: driver.map(Driver::branch), ..Wanted::default() };
        let Some(choice) = framework.choose(wanted) else { return finding };
        let version = choice.build.version_of(choice.version);
        // A scan outranks the catalogue, which also does not promise machine code.
        let has_failed = choice.build.distribution() == self.package
            && (self.releases.iter())
                .any(|release| release.version == version && release.state.judged().is_some());
        if has_failed || self.is_for_other_system || self.goal.require == Some(Verdict::Native) {
            return finding;
        }
        install_framework(finding, framework.module, &gpus, driver, &self.goal.setup)
    }

    fn subject(&self) -> Subject {
        Subject::package(self.package).on(self.goal.gpus.capabilities())
    }

    fn finding(&self, cause: Cause, summary: String) -> Finding {
        Finding::new(cause, summary).about(self.subject()).scope(Scope::Program)
    }

    fn none_runs(&self) -> Finding {
        let Self { package, platform, goal: Goal { gpus, .. }, releases, .. } = self;
        let scanned: Vec<_> = self.states().filter_map(ReleaseState::judged).collect();
        if scanned.is_empty() {
            let summary = format!("{package} has no wheel to install for {platform}");
            return (self.finding(Cause::Unknown, summary))
                .advice("Search for another Python or system, with --python or --platform");
        }
        let mut finding;
        if scanned.iter().all(|release| release.verdict == Verdict::NoGpuCode) {
            let summary = format!("no GPU code was found in the wheels of {package}");
            finding = self.finding(Cause::CpuOnlyBuild, summary).scope(Cause::CpuOnlyBuild.scope());
            if !self.with_dependencies {
                finding = finding.advice(
                    "If its GPU code comes in other packages, add --with-deps, \
                     and name any extra that installs them, as in jax[cuda12]",
                );
            }
        } else {
            let newest = scanned.iter().find_map(|release| release.findings.first());
            let summary = format!("no release of {package} was found that runs on {gpus}");
            finding = self.finding(newest.map_or(Cause::NoKernelImage, |why| why.cause), summary);
        }
        finding = self.add_known_build(finding);
        if self.states().any(|state| matches!(state, ReleaseState::NoWheel)) {
            finding = finding.advice(
                "Add --python any, to include the releases that have no wheel for this Python",
            );
        }
        let start = if finding.fixes.is_empty() { "Look" } else { "Or look" };
        finding = finding.advice(format!(
            "{start} for a build of it under another name, or on another index (--index-url)"
        ));
        match self.states().filter(|state| matches!(state, ReleaseState::NotScanned)).count() {
            0 => finding,
            skipped => finding.confidence(Confidence::Likely).evidence([format!(
                "the search skipped {skipped} of the {} releases; --exhaustive scans them all",
                releases.len()
            )]),
        }
    }
}
