//! For every GPU, driver and framework, the build that is advised passes `fit`.
//!
//! These tests do not ask the catalogue what it chose. They read the advice as an installer would,
//! look up which build that gets, and judge that build's code.

use std::collections::BTreeSet;

use cuready_arch::{Branch, Capability, CudaVersion, Driver, Fit, Gpu, fit};
use cuready_catalogue::frameworks::{Build, Channel, FRAMEWORKS, Framework};
use cuready_diagnose::program::{Programs, Question, Verdict, install_framework};
use cuready_finding::{Action, Cause, Finding, Install, Installer, Setup, Version};
use cuready_model::inventory::Inventory;

use crate::{environment, findings, library};

#[derive(Clone, Debug)]
struct Machine {
    gpus: Vec<u32>,
    driver: u32,
}

/// Each GPU, and pairs of an old and a new one, with each driver that supports them.
fn machines() -> Vec<Machine> {
    let releases =
        (9..=14).flat_map(|major| (0..10).map(move |minor| CudaVersion::new(major, minor)));
    let drivers: BTreeSet<_> =
        releases.filter(|cuda| cuda.is_known()).map(CudaVersion::branch).collect();
    let pairs = [[35, 75], [52, 86], [61, 120], [70, 90], [75, 100]].map(Vec::from);
    let sets = Capability::known().map(|gpu| vec![gpu.0]).chain(pairs);
    let supports = |driver: Branch, gpu: &u32| {
        Capability(*gpu).first_driver() <= Some(driver) && !driver.has_dropped(Capability(*gpu))
    };
    sets.flat_map(|gpus| {
        let drivers =
            drivers.iter().filter(|driver| gpus.iter().all(|gpu| supports(**driver, gpu)));
        drivers.map(|driver| Machine { gpus: gpus.clone(), driver: driver.0 }).collect::<Vec<_>>()
    })
    .collect()
}

fn has_release(build: &Build, version: &str) -> bool {
    let numbers = |version: &str| -> Vec<u32> {
        version.split('+').next().unwrap().split('.').map(|part| part.parse().unwrap()).collect()
    };
    let (first, last, version) =
        (numbers(build.releases.0), numbers(build.releases.1), numbers(version));
    first <= version && (version <= last || version.starts_with(&last))
}

/// The one build that an installer would fetch for this request.
fn resolve(framework: &Framework, install: &Install) -> &'static Build {
    let version_of = |name: &str| {
        let requirement = install.packages.iter().find(|requirement| requirement.name == name)?;
        match requirement.version.as_ref()? {
            Version::Exactly(version) | Version::Series(version) => Some(version.as_str()),
            Version::AtLeast(_) => panic!("{install:?} would fetch builds that are not known"),
        }
    };
    let is_fetched = |build: &&Build| {
        let is_from_there = match (build.channel, install.installer == Some(Installer::Conda)) {
            (Channel::CondaForge, true) => {
                version_of("cuda-version") == Some(&build.cuda.to_string())
            }
            (Channel::CondaForge, false) | (_, true) => false,
            (_, false) => build.index() == install.index,
        };
        is_from_there
            && version_of(build.package).is_some_and(|version| has_release(build, version))
    };
    match framework.builds.iter().filter(is_fetched).collect::<Vec<_>>()[..] {
        [build] => build,
        ref builds => panic!("{install:?} fetches {} builds", builds.len()),
    }
}

fn installed(build: &Build, name: &str, installer: &str) -> Inventory {
    let mut inventory = environment(installer, &[(name, build.releases.1)]);
    let package = inventory.distributions.first();
    inventory.binaries = vec![library("/site/libkernels.so", package, build.images(), build.cuda)];
    inventory
}

/// Whether `fit` and the whole judge both pass the build on each of the machine's GPUs.
fn runs(build: &Build, machine: &Machine) -> bool {
    let gpus: Vec<Gpu> = machine.gpus.iter().map(|gpu| Capability(*gpu).into()).collect();
    let driver: Driver = machine.driver.to_string().parse().unwrap();
    let has_fitting_image = |gpu: &Gpu| {
        let fits = |image| fit(image, gpu.capability, Some(driver.branch())) <= Fit::Jit;
        build.images().iter().any(fits)
    };
    let inventories = [installed(build, "advised", "pip")];
    let question = Question { gpus: &gpus, driver: Some(&driver), ..Question::default() };
    let verdicts = Programs::new(&inventories).answer(&question).verdicts;
    gpus.iter().all(|gpu| {
        has_fitting_image(gpu)
            && matches!(verdicts[&gpu.capability], Verdict::Native | Verdict::Jit)
            // The libraries that come with a build are from its toolkit, and must know the GPU too.
            && gpu.capability.is_built_by(build.cuda)
            && !gpu.capability.is_tegra()
    })
}

/// Checks each build that the findings advise, and gives the number that one command installs.
fn check_advice(framework: &Framework, findings: &[Finding], machine: &Machine) -> usize {
    let fixes = findings.iter().flat_map(|finding| &finding.fixes);
    let installs = fixes.filter_map(|fix| match &fix.action {
        Action::Install(install) if install.installer.is_some() => Some(install),
        _ => None,
    });
    let installs = installs.filter(|install| !install.packages[0].name.starts_with("nvidia-"));
    let check = |install: &&Install| {
        assert!(runs(resolve(framework, install), machine), "{install:?} on {machine:?}");
        !install.no_deps
    };
    installs.filter(check).count()
}

/// Each machine with each framework that has published builds.
fn cases() -> Vec<(Machine, &'static Framework)> {
    let published = || FRAMEWORKS.iter().filter(|framework| !framework.builds.is_empty());
    let with_frameworks =
        |machine: Machine| published().map(move |framework| (machine.clone(), framework));
    machines().into_iter().flat_map(with_frameworks).collect()
}

fn has_running_build(framework: &Framework, installer: &str, machine: &Machine) -> bool {
    let is_condas = |build: &&Build| build.channel == Channel::CondaForge;
    let uses_conda = installer == "conda" && framework.builds.iter().any(|build| is_condas(&build));
    let mut builds = framework.builds.iter().filter(|build| is_condas(build) == uses_conda);
    builds.any(|build| runs(build, machine))
}

#[test]
fn a_cpu_build_is_replaced_by_one_that_runs_whenever_there_is_one() {
    let mut advised = 0;
    for (machine, framework) in &cases() {
        let Some(name) = framework.cpu_builds.first() else { continue };
        let releases = framework.builds.iter().map(|build| build.releases.1);
        let releases: BTreeSet<_> = releases.chain(["0.1", "99.0", "2.99.0.dev1+cpu"]).collect();
        for installer in ["pip", "conda"] {
            let is_possible = has_running_build(framework, installer, machine);
            for release in &releases {
                let mut packages = vec![(*name, *release)];
                packages.extend(framework.core.map(|_| (framework.module, *release)));
                let inventory = environment(installer, &packages);
                let findings = findings(&inventory, &machine.gpus, machine.driver);
                let case = format!("{name} {release} from {installer} on {machine:?}");
                assert!(!findings[0].fixes.is_empty(), "{case}");
                let count = check_advice(framework, &findings, machine);
                assert_eq!(count, usize::from(is_possible), "{case}");
                advised += count;
            }
        }
    }
    assert!(advised > 10_000, "only {advised} builds were advised");
}

#[test]
fn a_cuda_build_that_fails_is_replaced_by_one_that_runs() {
    let mut advised = 0;
    for (machine, framework) in &cases() {
        for build in framework.builds {
            let (name, installer) = match build.channel {
                Channel::CondaForge => (framework.distributions[0], "conda"),
                _ => (build.distribution(), "uv"),
            };
            let inventory = installed(build, name, installer);
            let findings = findings(&inventory, &machine.gpus, machine.driver);
            advised += check_advice(framework, &findings, machine);
        }
    }
    assert!(advised > 1_000, "only {advised} builds were advised");
}

#[test]
fn a_log_that_shows_the_machine_gets_a_build_that_runs_whenever_there_is_one() {
    for (machine, framework) in &cases() {
        let gpus: Vec<_> = machine.gpus.iter().copied().map(Capability).collect();
        let driver: Driver = machine.driver.to_string().parse().unwrap();
        let finding = Finding::new(Cause::CpuOnlyBuild, "it was built without CUDA");
        let finding =
            install_framework(finding, framework.module, &gpus, Some(&driver), &Setup::default());
        assert_eq!(
            check_advice(framework, &[finding], machine),
            usize::from(has_running_build(framework, "pip", machine)),
            "{} on {machine:?}",
            framework.name
        );
    }
}
