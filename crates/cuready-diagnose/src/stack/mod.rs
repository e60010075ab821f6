//! Whether a Python environment's packages fit each other and the system. `docs/environments.md`
//! gives the rules.

mod allocator;
mod cuda_choice;
mod mismatch;
mod opened;
mod overlap;
mod refused;
mod settings;
mod tools;

use cuready_arch::Gpu;
use cuready_catalogue::frameworks::{Framework, Usage};
use cuready_finding::{Cause, Finding, Requirement, Setup, Severity};
use cuready_model::inventory::{Inventory, Package};
use cuready_model::stack::{Extension, LoadFault, Role, Stack};

use crate::grouped;
use crate::program::{Surroundings, setup_for};

type Rule = fn(&Context) -> Vec<Finding>;

/// The rules with the ids that `--verbose` shows, root causes first.
const RULES: [(&str, Rule); 7] = [
    ("packages-overlap", overlap::findings),
    ("built-for-other-release", mismatch::findings),
    ("no-library-for-torchs-cuda", cuda_choice::findings),
    ("loader-refuses", refused::findings),
    ("opened-library-not-found", opened::findings),
    ("bad-setting", settings::findings),
    ("compiler-not-found", tools::findings),
];

/// What the rules read.
pub(crate) struct Context<'a> {
    pub stack: &'a Stack,
    pub targets: &'a [Inventory],
    pub around: Surroundings<'a>,
    /// Whether the packages' files were read. A list of packages gives only names and versions.
    pub has_files: bool,
}

impl Context<'_> {
    /// Adds the stack's findings to those of the host and the targets' files.
    pub(crate) fn add_findings(&self, findings: &mut Vec<Finding>) {
        let mut own = Vec::new();
        for (id, rule) in RULES {
            own.extend(rule(self).into_iter().inspect(|finding| {
                tracing::debug!(rule = id, "{}", finding.summary);
            }));
        }
        // The host's rules judge NCCL's interface too, and cannot name the package.
        let is_repeated = |old: &Finding, new: &Finding| {
            old.cause == Cause::NetworkInterface && old.subject.setting == new.subject.setting
        };
        findings.retain(|old| !own.iter().any(|new| is_repeated(old, new)));
        // A build without CUDA compiles no kernel.
        own.retain(|new| {
            let is_for_cpu = |old: &Finding| {
                old.cause == Cause::CpuOnlyBuild && old.subject.package == new.subject.package
            };
            new.cause != Cause::JitBuildToolsMissing || !findings.iter().any(is_for_cpu)
        });
        mismatch::blame_cpu_builds(self, findings);
        // Installing the library that a package for another release misses would not make it work.
        let is_explained = |finding: &Finding| {
            if finding.cause != Cause::LibraryMissing {
                return false;
            }
            let file = self
                .stack
                .extensions
                .iter()
                .find(|file| Some(&file.path) == finding.subject.file.as_ref());
            let is_mismatched = file.is_some_and(|file| {
                file.faults.iter().any(|fault| {
                    matches!(fault, LoadFault::Symbols(_) | LoadFault::OtherRuntime(_))
                })
            });
            let is_root = |root: &Finding| {
                root.cause == Cause::BuildVersionMismatch
                    && root.subject.package == finding.subject.package
                    && (root.severity == Severity::Error || is_mismatched)
            };
            own.iter().any(is_root)
        };
        let mut kept = own.clone();
        kept.retain(|finding| !is_explained(finding));
        findings.retain(|finding| !is_explained(finding));
        // They come after the host's findings and a framework without CUDA, which are met first.
        let is_later = |finding: &Finding| {
            finding.subject.package.is_some() && finding.cause != Cause::CpuOnlyBuild
        };
        let at = findings.iter().position(is_later).unwrap_or(findings.len());
        findings.splice(at..at, kept);
        findings.sort_by_key(|finding| finding.severity);
        self.aim_fixes(findings);
    }

    /// The findings of the rules that need only the packages' names and versions.
    pub(crate) fn findings_of_list(&self) -> Vec<Finding> {
        [overlap::findings(self), mismatch::findings(self)].concat()
    }

    /// A plain `pip install` would change another environment than one that is not activated.
    pub(crate) fn aim_fixes(&self, findings: &mut [Finding]) {
        if let Some(python) = self.stack.python.as_ref().filter(|python| !python.is_active) {
            let fixes = findings.iter_mut().flat_map(|finding| &mut finding.fixes);
            fixes.for_each(|fix| fix.aim_at(&python.path, &self.around.setup));
        }
    }

    /// The setup for changing a package, with the tool that installed it.
    fn setup(&self, package: &Package) -> Setup {
        let owner = self.targets.iter().find(|target| target.metadata_of(package).is_some());
        owner.map_or(self.around.setup, |owner| setup_for(Some(package), owner, &self.around.setup))
    }

    fn role(&self, package: &Package) -> Role {
        self.stack.member(&package.name).map_or(Role::Dependency, |member| member.role)
    }

    /// The severity of a fault that stops a package from using the GPU. A program may never use
    /// every dependency of the package that it imports.
    pub(crate) fn failure_severity(&self, package: &Package) -> Severity {
        if self.role(package) == Role::Dependency { Severity::Warning } else { Severity::Error }
    }

    /// The package's libraries that have a fault which `pick` takes.
    fn failure<'a, T>(
        &'a self,
        package: &Package,
        pick: impl Fn(&'a LoadFault) -> Option<T>,
    ) -> Option<Failure<'a, T>> {
        let own = self.stack.extensions.iter().filter(|extension| *extension.package == *package);
        // Files whose paths differ only in numbers are builds for different releases, and one is enough.
        let without_numbers = |path: &str| path.replace(|letter: char| letter.is_ascii_digit(), "");
        let mut groups = grouped(own.map(|file| (without_numbers(&file.path), file)));
        let weight = |files: &[&Extension]| files.iter().map(|file| self.code_size(file)).max();
        groups.sort_by_cached_key(|(_, files)| std::cmp::Reverse(weight(files)));
        let fault = |file: &'a Extension| file.faults.iter().find_map(&pick);
        let fails = |files: &[&'a Extension]| files.iter().all(|file| fault(file).is_some());
        let failing = groups.iter().filter(|(_, files)| fails(files)).count();
        let at = groups.iter().position(|(_, files)| fails(files))?;
        let (extension, is_main) = (groups[at].1[0], at == 0 && weight(&groups[0].1) > Some(0));
        Some(Failure {
            extension,
            fault: fault(extension)?,
            others: failing - 1,
            is_fatal: (is_main || 2 * failing > groups.len()) && !self.is_optional(extension),
        })
    }

    /// Whether the catalogue says that the package does without this library on these GPUs.
    fn is_optional(&self, Extension { path, package, .. }: &Extension) -> bool {
        let Some(framework) = Framework::of_distribution(&package.name) else { return false };
        let is_skipped = |gpu: &Gpu| {
            let version = package.version.as_deref().unwrap_or_default();
            framework
                .library_use(version, path, gpu.capability)
                .is_some_and(|known| known.usage == Usage::Skipped)
        };
        !self.around.gpus.is_empty() && self.around.gpus.iter().all(is_skipped)
    }

    fn code_size(&self, extension: &Extension) -> u64 {
        let mut binaries = self.targets.iter().flat_map(|target| &target.binaries);
        let binary = binaries.find(|binary| binary.path == extension.path);
        let groups = binary.into_iter().flat_map(|binary| binary.code.all());
        groups.fold(0, |sum, group| sum.saturating_add(group.bytes))
    }
}

/// The installed release of a package, as a requirement.
fn pinned(package: &Package) -> Requirement {
    match &package.version {
        Some(version) => Requirement::exactly(&package.name, version),
        None => Requirement::any(&package.name),
    }
}

/// The most important of a package's libraries that do not load.
struct Failure<'a, T> {
    extension: &'a Extension,
    fault: T,
    /// How many more fail.
    others: usize,
    /// Whether it is the one with most GPU code, or most of the package's libraries fail.
    is_fatal: bool,
}

impl<T> Failure<'_, T> {
    fn about_others(&self) -> Option<String> {
        (self.others > 0).then(|| format!("the same goes for {} more of its files", self.others))
    }
}
