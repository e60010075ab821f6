//! Judges a package's releases in the table, each with the PyTorch that it would run on.

use std::collections::BTreeSet;
use std::slice;

use cuready_arch::{CudaVersion, Gpu, Image};
use cuready_catalogue::frameworks::TORCH;
use cuready_catalogue::releases::release_numbers;
use cuready_catalogue::stack::limits::newest_python_of_torch;
use cuready_model::inventory::{Binary, Inventory, Package};
use cuready_model::path::file_name;
use cuready_releases::Release;

use super::installed::{Installed, python_of, release_of, required_cuda};
use super::requirement::Allowed;
use crate::program::{Assessment, Programs, Question, Verdict};

/// A search for another release of one package.
pub struct Search<'a> {
    pub package: &'a Package,
    pub installed: Installed<'a>,
    pub question: &'a Question<'a>,
}

/// A release that runs.
pub struct Found {
    pub release: &'static Release,
    /// The release of PyTorch on PyPI that must come with it. `None` if PyTorch need not change.
    pub torch: Option<String>,
}

impl<'a> Search<'a> {
    /// `None` unless the table has the package, and its wheels are what this machine would install.
    pub fn new(
        package: &'a Package,
        installed: Installed<'a>,
        question: &'a Question<'a>,
    ) -> Option<Self> {
        let can_serve =
            |gpu: &Gpu| !gpu.is_arm_only() && question.machine(gpu.capability).is_possible();
        let applies = cuready_releases::packages().any(|name| name == package.name)
            && !question.gpus.is_empty()
            && question.gpus.iter().all(can_serve)
            && !installed.is_from_conda(package)
            && !installed.is_for_other_system(package);
        applies.then_some(Self { package, installed, question })
    }

    pub fn releases(&self) -> &'static [Release] {
        cuready_releases::of(&self.package.name)
    }

    /// The best release that runs with the installed PyTorch, which the caller knows to run.
    pub fn beside(&self, torch: &'a Package) -> Option<Found> {
        let (version, cuda) = (torch.version.as_deref()?, self.installed.cuda_of_torch(torch)?);
        let suits = |release: &&Release| match required_torch(release) {
            Some(allowed) => allowed.contains(version) && self.runs_with(release, cuda),
            None => self.stands_alone(release),
        };
        self.candidates().find(suits).map(|release| Found { release, torch: None })
    }

    /// The best release that runs, with the newest PyTorch on PyPI that it allows and that runs too.
    pub fn with_any_torch(&self) -> Option<Found> {
        let torch = self.installed.package(TORCH.module);
        let may_change = torch.is_none_or(|torch| !self.installed.is_from_conda(torch));
        self.candidates().find_map(|release| match required_torch(release) {
            Some(allowed) if may_change && self.runs(&release.inventory()) => {
                let torch = cuready_releases::of(TORCH.module).iter().find_map(|torch| {
                    let version = version_standing_for(torch, &allowed)?;
                    let runs = self.suits_python(torch)
                        && python_of(self.package) <= Some(newest_python_of_torch(&version))
                        && self.runs_with(release, required_cuda(&torch.requirements)?)
                        && self.runs(&torch.inventory());
                    runs.then_some(version)
                })?;
                Some(Found { release, torch: Some(torch) })
            }
            Some(_) => None,
            None => self.stands_alone(release).then_some(Found { release, torch: None }),
        })
    }

    /// Whether each release's own code fails on one of the GPUs, whatever is installed with it.
    pub fn all_fail(&self) -> bool {
        let fails = |assessment: &Assessment| assessment.verdict == Some(Verdict::Fails);
        self.releases().iter().all(|release| self.on_some_gpu(&release.inventory(), fails))
    }

    /// The releases that could be installed here. The installed one comes first if PyPI's wheel of
    /// it has other code, since that is the least change.
    fn candidates(&self) -> impl Iterator<Item = &'static Release> {
        let is_installed = |release: &&Release| release_of(self.package) == Some(&release.version);
        let differs = |release: &&Release| {
            images(&release.inventory().binaries) != images(self.installed.binaries(self.package))
        };
        let same = self.releases().iter().find(is_installed).filter(differs);
        let others = self.releases().iter().filter(move |release| !is_installed(release));
        same.into_iter().chain(others).filter(|release| {
            self.suits_python(release)
                && self.installed.objectors(&release.name, &release.version).next().is_none()
        })
    }

    fn suits_python(&self, release: &Release) -> bool {
        let allowed = release.requires_python.as_deref().and_then(Allowed::parse);
        let python = python_of(self.package);
        allowed.zip(python).is_none_or(|(allowed, minor)| allowed.contains(&format!("3.{minor}")))
    }

    /// Whether it runs, and needs no PyTorch. One that has a build for each CUDA release picks among
    /// them by PyTorch's, even if it does not declare that.
    fn stands_alone(&self, release: &Release) -> bool {
        let wheel = release.inventory();
        !wheel.binaries.iter().any(|binary| named_cuda(binary).is_some()) && self.runs(&wheel)
    }

    /// Whether it loads, and runs, beside a PyTorch that is built with this CUDA release.
    fn runs_with(&self, release: &Release, cuda: CudaVersion) -> bool {
        let mut wheel = release.inventory();
        wheel.binaries.retain(|binary| named_cuda(binary).is_none_or(|named| named == cuda));
        cuda_major(&wheel.binaries) == Some(cuda.major) && self.runs(&wheel)
    }

    fn runs(&self, wheel: &Inventory) -> bool {
        let worst = self.question.require.unwrap_or(Verdict::Jit).min(Verdict::Jit);
        let is_doubtful = |assessment: &Assessment| {
            let verdicts = assessment.outcomes.iter().map(|outcome| outcome.precompiled);
            let has_code_that_runs =
                (Verdict::Native..=worst).contains(&verdicts.max().unwrap_or(Verdict::NoGpuCode));
            // `unknown` is for a wheel that compiles more at run time, with a compiler from another package.
            !has_code_that_runs || assessment.verdict > Some(Verdict::Unknown)
        };
        !self.on_some_gpu(wheel, is_doubtful)
    }

    fn on_some_gpu(&self, wheel: &Inventory, test: impl Fn(&Assessment) -> bool) -> bool {
        let programs = Programs::new(slice::from_ref(wheel));
        let gpus: BTreeSet<_> = self.question.gpus.iter().map(|gpu| gpu.capability).collect();
        gpus.into_iter().any(|gpu| programs.assess(self.question.machine(gpu)).iter().any(&test))
    }
}

fn required_torch(release: &Release) -> Option<Allowed> {
    Allowed::of(&release.requirements, TORCH.module)
}

/// The allowed version that a row of the table stands for. The table has only the last patch of each
/// minor release, and PyTorch builds the earlier ones for the same CUDA and targets.
fn version_standing_for(torch: &Release, allowed: &Allowed) -> Option<String> {
    if allowed.contains(&torch.version) {
        return Some(torch.version.clone());
    }
    let series = release_numbers(&torch.version);
    allowed.only().filter(|pinned| release_numbers(pinned).get(..2) == series.get(..2))
}

/// The 12.6 of `libbitsandbytes_cuda126.so`.
pub fn named_cuda(binary: &Binary) -> Option<CudaVersion> {
    let (_, rest) = file_name(&binary.path).split_once("_cuda")?;
    let number = release_numbers(rest).first().copied().filter(|number| *number >= 100)?;
    Some(CudaVersion::new(number / 10, number % 10))
}

/// The major release of CUDA that built these files. Machine code alone can look older than it is.
pub fn cuda_major<'a>(binaries: impl IntoIterator<Item = &'a Binary>) -> Option<u32> {
    let of_binary = |binary: &Binary| {
        let by_ptx = images([binary]).into_iter().filter_map(|image| image.isa()?.cuda()).max();
        binary.traits.toolkit.max(by_ptx)
    };
    Some(binaries.into_iter().filter_map(of_binary).max()?.major)
}

fn images<'a>(binaries: impl IntoIterator<Item = &'a Binary>) -> BTreeSet<&'a Image> {
    let groups = binaries.into_iter().flat_map(|binary| binary.code.all());
    groups.flat_map(|group| &group.images).collect()
}
