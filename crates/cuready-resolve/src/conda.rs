//! The same search for conda's packages, with conda's or mamba's dry run in the place of uv.

use std::collections::BTreeMap;

use cuready_arch::{CudaVersion, Driver};
use cuready_catalogue::frameworks::TORCH;
use cuready_conda::{CondaPackage, Solver};
use cuready_diagnose::find::{Conflict, Fault, Goal, JudgedSet, Member, Need, over_budget};
use cuready_finding::{Finding, Install, Installer, Requirement};
use cuready_index::holders::is_foundation;
use cuready_index::{Index, Python};
use cuready_model::target::conda_name;
use rayon::prelude::*;

use crate::members::Contents;
use crate::search::MAX_ROUNDS;
use crate::{Error, Request, Resolver, Result, Search, Source};

/// The package by which conda-forge chooses the release of CUDA that all the others are built with.
const CUDA_VERSION: &str = "cuda-version";
const FORGE: &str = "conda-forge";

/// A set of conda's packages that runs.
pub struct Set {
    /// Its packages.
    pub packages: Vec<CondaPackage>,
    /// The same, as they were judged. The parts of a framework are one member.
    pub members: Vec<Member>,
    /// The judgement.
    pub judged: JudgedSet,
    /// The user's specs, and the limits that the search has added.
    specs: Vec<String>,
}

impl From<cuready_conda::Error> for Error {
    fn from(error: cuready_conda::Error) -> Self {
        match error {
            cuready_conda::Error::NoSolution(words) => Self::NoSolution(words),
            cuready_conda::Error::OverBudget => Self::OverBudget,
            other => Self::Conda(other),
        }
    }
}

/// Solves the request, and scans the packages that may hold GPU code, on the current rayon pool.
pub fn solve(
    request: &cuready_conda::Request,
    index: &Index,
) -> Result<(Vec<CondaPackage>, Vec<Member>)> {
    let packages = Solver::find()?.solve(request)?;
    let mut projects: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for package in &packages {
        projects.entry(package.project()).or_default().push(package);
    }
    let member = |(name, parts): (String, Vec<&CondaPackage>)| {
        let is_asked =
            parts.iter().any(|part| request.specs.iter().any(|spec| conda_name(spec) == part.name));
        let is_scanned = |part: &&CondaPackage| {
            let is_nvidias = part.is_nvidia_library() || part.name.starts_with("cuda-");
            part.may_hold_code() && (!is_nvidias || index.options().with_dependencies)
        };
        let scanned: Vec<_> = parts.iter().copied().filter(is_scanned).collect();
        let inventory =
            (!scanned.is_empty()).then(|| cuready_conda::scan_packages(&scanned, index));
        Ok(Member {
            version: parts[0].version.clone(),
            is_essential: is_asked || is_foundation(&name),
            needs_cuda: name == TORCH.module,
            inventory: inventory.transpose()?,
            name,
        })
    };
    let members = projects.into_par_iter().map(member).collect::<Result<_>>()?;
    Ok((packages, members))
}

/// The newest set that meets the goal, with what to beware of in it. Without a set, the findings say why.
pub fn find(
    mut request: cuready_conda::Request,
    goal: &Goal,
    index: &Index,
) -> Result<(Option<Set>, Vec<Finding>)> {
    let oldest_branch = goal.gpus.gpus.iter().filter_map(|gpu| gpu.capability.last_driver()).min();
    let branch = goal.gpus.driver.as_ref().map(Driver::branch).or(oldest_branch);
    request.cuda = branch.and_then(|branch| branch.cuda());

    let mut conflict = Conflict::default();
    // The limits to try next, of which the first that the solver can meet is kept.
    let mut limits = vec![None];
    for _ in 0..MAX_ROUNDS {
        let mut solved = None;
        for limit in limits {
            let mut narrower = request.clone();
            narrower.specs.extend(limit);
            match solve(&narrower, index) {
                Err(Error::NoSolution(words)) => conflict.resolver = Some(words),
                Err(Error::OverBudget) => {
                    return Ok((
                        None,
                        vec![over_budget(index.options().budget.unwrap_or_default())],
                    ));
                }
                found => {
                    (request, solved) = (narrower, Some(found?));
                    break;
                }
            }
        }
        let Some((packages, members)) = solved else {
            return Ok((None, vec![conflict.finding(goal)]));
        };
        let judged = goal.judge_set(&members);
        let Some(fault) = judged.faults.iter().find(|fault| fault.is_fatal) else {
            let mut findings = judged.findings(&members, goal);
            findings.extend(conflict.faults.first().map(|fault| note(fault, &packages)));
            return Ok((Some(Set { packages, members, judged, specs: request.specs }), findings));
        };
        limits = limits_against(fault, &packages).into_iter().map(Some).collect();
        conflict.holders = (request.specs.iter().filter(|spec| {
            parts(fault, &packages).any(|part| part.name == conda_name(spec) && part.name != **spec)
        }))
        .take(1)
        .map(|spec| format!("you require {}", cuready_conda::redacted(spec)))
        .collect();
        conflict.faults.push(fault.clone());
    }
    Ok((None, vec![Conflict { has_given_up: true, ..conflict }.finding(goal)]))
}

fn parts<'a>(
    fault: &Fault,
    packages: &'a [CondaPackage],
) -> impl Iterator<Item = &'a CondaPackage> {
    packages.iter().filter(|package| package.project() == fault.package)
}

fn note(fault: &Fault, packages: &[CondaPackage]) -> Finding {
    match parts(fault, packages).next() {
        Some(part) if part.version != fault.version => fault.avoided_with(&part.version),
        Some(part) => fault.avoided_by(&format!("the build {}", part.build)),
        None => fault.avoided_by("another package"),
    }
}

/// The specs that would each rule out the faulty package. Another build of the same release comes first.
fn limits_against(fault: &Fault, packages: &[CondaPackage]) -> Vec<String> {
    let Some(CondaPackage { name, version, .. }) = parts(fault, packages).next() else {
        return Vec::new();
    };
    let cuda = packages.iter().find(|package| package.name == CUDA_VERSION);
    let cuda = cuda.and_then(|package| CudaVersion::parse(&package.version));
    match &fault.need {
        Need::Below(first) => vec![format!("{name}<{first}")],
        Need::CudaBuild => vec![format!("{name}=*=*cuda*")],
        Need::NewerCode => Vec::new(),
        Need::OtherCode | Need::Cuda(_) => {
            // Machine code runs on any driver of its major release, and PTX only on one as new as its toolkit.
            let older_cuda = cuda.map(|cuda| match fault.finding.cause {
                cuready_finding::Cause::PtxTooNew => format!("{CUDA_VERSION}<{cuda}"),
                _ => format!("{CUDA_VERSION}<{}", cuda.major),
            });
            older_cuda.into_iter().chain([format!("{name}<{version}")]).collect()
        }
    }
}

/// The channel's name, as `conda-forge` is that of `https://conda.anaconda.org/conda-forge/linux-64`.
pub fn channel_of(package: &CondaPackage) -> String {
    let address = cuready_conda::redacted(&package.url);
    let channel = address.rsplitn(3, '/').last().unwrap_or_default();
    channel.strip_prefix("https://conda.anaconda.org/").unwrap_or(channel).to_owned()
}

/// The Python among the packages.
pub fn python_of(packages: &[CondaPackage]) -> Option<Python> {
    packages.iter().find(|package| package.name == "python")?.version.parse().ok()
}

impl Set {
    /// The step that installs it. The packages with GPU code go by their builds, which differ in that code.
    pub fn install(&self) -> Install {
        let is_named = |package: &&CondaPackage| {
            package.name == CUDA_VERSION
                || self.specs.iter().any(|spec| conda_name(spec) == package.name)
        };
        let requirement = |package: &CondaPackage| {
            let name = match channel_of(package) {
                channel if channel == FORGE => package.name.clone(),
                channel => format!("{channel}::{}", package.name),
            };
            match self.judged.members.contains_key(&package.project()) {
                true => {
                    Requirement::exactly(name, format!("{}={}", package.version, package.build))
                }
                false => Requirement::exactly(name, &package.version),
            }
        };
        Install::new(Installer::Conda, self.packages.iter().filter(is_named).map(requirement))
    }

    /// The text of an `environment.yml` that pins every package. `pip` has the lines of its `pip:` list.
    pub fn pins(&self, heading: &str, pip: &[String]) -> String {
        let mut channels: Vec<_> = self.packages.iter().map(channel_of).collect();
        channels.sort();
        channels.dedup();
        // JSON's strings are YAML's too.
        let item = |indent: &str, text: &str| format!("{indent}- {}\n", serde_json::json!(text));
        let mut text = format!("# {heading}\nchannels:\n");
        text.extend(channels.iter().map(|channel| item("  ", channel)));
        text += "dependencies:\n";
        text.extend(self.packages.iter().map(|package| item("  ", &package.to_string())));
        if !pip.is_empty() {
            text += "  - pip:\n";
            text.extend(pip.iter().map(|line| item("      ", line)));
        }
        text
    }
}

/// Makes uv take conda's packages as installed, as pip will when it installs the `pip:` list.
pub(crate) fn share(
    members: &[Member],
    resolver: &mut Resolver,
    contents: &mut Contents,
    request: &mut Request,
) -> Result<()> {
    for Member { name, version, inventory, .. } in members {
        let Ok(version) = version.parse() else { continue };
        if name.parse::<pep508_rs::PackageName>().is_err() {
            continue;
        }
        resolver.add_stand_in(name, &version, &[], Source::Installed)?;
        contents.installed.extend(inventory.clone().map(|inventory| (name.clone(), inventory)));
        request.preferred.insert(name.clone(), version);
    }
    Ok(())
}

impl Search<'_> {
    /// Takes conda's packages as installed, in this request and those that follow.
    pub fn beside_conda(&mut self, set: &Set, request: &mut Request) -> Result<()> {
        share(&set.members, &mut self.resolver, &mut self.contents, request)
    }
}
