//! The fix that installs another build of a framework. The catalogue chooses the build.

use std::collections::BTreeSet;

use cuready_arch::{Capability, Driver};
use cuready_catalogue::dlls::Stray;
use cuready_catalogue::frameworks::{Build, Channel, Choice, Framework, Wanted};
use cuready_catalogue::libraries::CUDNN;
use cuready_finding::{Action, Finding, Install, Installer, Requirement, Setup};
use cuready_model::inventory::{Inventory, Package};

use super::{Question, other_release, remedy};
use crate::listed;

/// A framework whose build is to be replaced, and the machine that the new build must suit.
pub struct Replacement<'a> {
    framework: &'static Framework,
    /// The framework's distribution that was found at fault.
    faulty: Option<&'a Package>,
    /// Every distribution that is known to be installed.
    installed: Vec<&'a Package>,
    /// The targets of all the faulty package's GPU code.
    own_targets: BTreeSet<Capability>,
    gpus: Vec<Capability>,
    driver: Option<&'a Driver>,
    setup: Setup,
    /// The minor version of Python, if that is known.
    python: Option<u32>,
}

/// Adds the fix that installs the CUDA build of the framework that is imported as `module`. It is
/// for callers that do not know which release is installed, such as the rules for logs.
pub fn install_framework(
    finding: Finding,
    module: &str,
    gpus: &[Capability],
    driver: Option<&Driver>,
    setup: &Setup,
) -> Finding {
    let Some(framework) = Framework::of_module(module) else { return finding };
    let replacement = Replacement {
        framework,
        faulty: None,
        installed: Vec::new(),
        own_targets: BTreeSet::new(),
        gpus: gpus.to_vec(),
        driver,
        setup: *setup,
        python: None,
    };
    replacement.add_cuda_build(finding)
}

impl<'a> Replacement<'a> {
    /// `None` unless the package is part of a framework.
    pub fn of(
        package: &'a Package,
        inventory: &'a Inventory,
        question: &Question<'a>,
    ) -> Option<Self> {
        let own =
            inventory.binaries.iter().filter(|binary| binary.package.as_deref() == Some(package));
        let images = own.flat_map(|binary| binary.code.all()).flat_map(|group| &group.images);
        Some(Self {
            framework: Framework::of_distribution(&package.name).filter(|_| package.is_python())?,
            faulty: Some(package),
            own_targets: images.map(|image| image.target.capability).collect(),
            installed: inventory.distributions.iter().map(|package| &**package).collect(),
            gpus: question.gpus.iter().map(|gpu| gpu.capability).collect(),
            driver: question.driver,
            setup: remedy::setup_for(Some(package), inventory, &question.setup),
            python: None,
        })
    }

    /// For a machine that is only described, as by a log. `installed` has the packages that it names.
    pub fn described(
        framework: &'static Framework,
        installed: &'a [Package],
        question: &Question<'a>,
        python: Option<u32>,
    ) -> Self {
        let is_part = |package: &&Package| framework.has_distribution(&package.name);
        Self {
            framework,
            faulty: installed.iter().find(is_part),
            installed: installed.iter().collect(),
            own_targets: BTreeSet::new(),
            gpus: question.gpus.iter().map(|gpu| gpu.capability).collect(),
            driver: question.driver,
            setup: question.setup,
            python,
        }
    }

    /// The build that would be installed.
    pub fn choice(&'a self) -> Option<Choice<'a>> {
        self.choose(self.wanted())
    }

    fn wanted(&self) -> Wanted<'_> {
        let is_worth_keeping = |package: &&Package| {
            let version = package.version.as_deref().unwrap_or_default();
            self.setup.os.is_linux() || !Stray::is_needed_by(&package.name, version)
        };
        Wanted {
            gpus: &self.gpus,
            driver: self.driver.map(Driver::branch),
            installed: self
                .faulty
                .filter(is_worth_keeping)
                .and_then(|package| package.version.as_deref()),
            is_conda: self.setup.python_installer == Installer::Conda,
            python: self.python,
        }
    }

    fn choose(&self, wanted: Wanted<'a>) -> Option<Choice<'a>> {
        let choice = self.framework.choose(wanted);
        tracing::debug!(
            framework = self.framework.name,
            gpus = listed(wanted.gpus),
            driver = wanted.driver.map(|driver| driver.0),
            installed = wanted.installed,
            chosen = choice.map(|choice| format!(
                "{} {} for CUDA {}",
                choice.build.package, choice.version, choice.build.cuda
            )),
            "looked in the catalogue for a build that runs"
        );
        choice
    }

    /// Adds the way from a build without CUDA to one with it.
    pub fn add_cuda_build(&'a self, finding: Finding) -> Finding {
        let Framework { name, other_builds, cuda_switch, distributions, .. } = self.framework;
        if self.framework.is_only_for_linux && !self.setup.os.is_linux() {
            let text = format!("Run it under WSL 2, since {name} has no CUDA build for Windows");
            return finding.fix(text, "wsl --install");
        }
        if let Some((variable, value)) = cuda_switch {
            let install = Install {
                reinstall: true,
                build_variables: vec![((*variable).to_owned(), (*value).to_owned())],
                ..Install::new(
                    self.setup.python_installer.for_pypi(),
                    [Requirement::any(distributions[0])],
                )
            };
            let toolkits = self
                .gpus
                .iter()
                .min()
                .map_or("the CUDA toolkit".to_owned(), |gpu| remedy::toolkits(*gpu));
            let text =
                format!("Build it again with CUDA switched on, which takes nvcc from {toolkits}");
            return finding.action(text, Action::Install(install), &self.setup);
        }

        let choice = self.choose(self.wanted());
        let keeps_release = choice.is_some_and(|choice| choice.keeps_release);
        let mut finding = match choice {
            Some(choice) => self.add_install(finding, choice),
            None => finding,
        };
        if !keeps_release {
            if let Some(url) = other_builds {
                let start = if choice.is_some() { "Or install" } else { "Install" };
                finding = finding.advice(format!(
                    "{start} the CUDA build that suits this GPU and driver from {url}"
                ));
            }
            finding = self.add_newer_driver(finding, choice.is_some());
        }
        match (finding.fixes.is_empty(), self.gpus.iter().any(|gpu| gpu.is_tegra())) {
            (false, _) => finding,
            (true, true) => finding.advice(format!(
                "Install the build of {name} that is made for this Jetson's JetPack release"
            )),
            (true, false) => {
                let gpus: BTreeSet<_> = self.gpus.iter().collect();
                finding.advice(format!(
                    "No published build of {name} is known to run on {}; build it from its source",
                    listed(gpus)
                ))
            }
        }
    }

    /// Adds a build that runs, in place of a CUDA build that does not. `differs` says whether a build
    /// really differs from the faulty one: the catalogue knows less of that one than its scan does.
    pub fn add_other_build(
        &'a self,
        finding: Finding,
        differs: impl Fn(&Build) -> bool,
    ) -> Finding {
        let is_other = |choice: &Choice| differs(choice.build) && !self.is_installed(choice);
        match self.choose(self.wanted()).filter(is_other) {
            Some(choice) => self.add_install(finding, choice),
            None => finding,
        }
    }

    /// Whether the faulty package is this very wheel. One library of a wheel can lack a target that
    /// its others have, and installing the wheel again would not change that.
    fn is_installed(&self, Choice { build, keeps_release, .. }: &Choice) -> bool {
        *keeps_release
            && matches!(build.channel, Channel::PyPi | Channel::Index(_))
            && self.faulty.is_some_and(|package| package.name == build.distribution())
            && build
                .images()
                .iter()
                .all(|image| self.own_targets.contains(&image.target.capability))
    }

    /// Where the driver is what rules out the installed release or every release, says which would do.
    fn add_newer_driver(&'a self, finding: Finding, has_older_release: bool) -> Finding {
        let Some(driver) = self.driver else { return finding };
        let works = |branch| {
            let is_supported =
                !self.gpus.iter().any(|gpu| cuready_arch::Branch::has_dropped(branch, *gpu));
            let choice = self.framework.choose(Wanted { driver: Some(branch), ..self.wanted() });
            is_supported && choice.is_some_and(|choice| choice.keeps_release || !has_older_release)
        };
        let thresholds = self
            .framework
            .builds
            .iter()
            .flat_map(|build| [build.cuda.runtime_branch(), build.cuda.branch()]);
        let Some(needed) =
            thresholds.filter(|branch| *branch > driver.branch() && works(*branch)).min()
        else {
            return finding;
        };
        let text = match has_older_release {
            true => format!(
                "Or, to keep the installed release, install {} first and check again",
                needed.or_newer()
            ),
            false => format!(
                "Install {} and check again; no known build of {} runs on this one",
                needed.or_newer(),
                self.framework.name
            ),
        };
        finding.action(text, remedy::newer_driver(needed), &self.setup)
    }

    fn add_install(&self, finding: Finding, choice: Choice) -> Finding {
        let Choice { build, version, keeps_release } = choice;
        let (name, cuda) = (self.framework.name, build.cuda);
        let start = if finding.fixes.is_empty() { "Install" } else { "Or install" };
        let mut text = match keeps_release {
            true => format!("{start} the same release built with CUDA {cuda}"),
            false => format!("{start} {name} {version} built with CUDA {cuda}"),
        };
        let python = (!keeps_release && !build.python.is_empty())
            .then(|| format!("Python {}", build.python));
        let toolkit =
            build.needs_toolkit.then(|| format!("an installed CUDA {} toolkit", cuda.major));
        let needs = listed(python.into_iter().chain(toolkit));
        if !needs.is_empty() {
            text += &format!(", which needs {needs}");
        }
        if build.label().is_some() && self.companions().next().is_none() {
            text += &format!(
                "; if you use {}, take them from the same index",
                listed(self.framework.companions)
            );
        }
        let install = match build.channel {
            Channel::CondaForge => self.with_conda(choice),
            _ => self.with_pip(choice),
        };
        let finding = finding.action(text, Action::Install(install), &self.setup);
        match self.framework.choose_same_release(self.wanted()).filter(|_| !keeps_release) {
            Some(same) => self.add_two_steps(finding, same),
            None => finding,
        }
    }

    /// Adds the installed release from an index that lacks NVIDIA's libraries. Its other
    /// requirements are met already, since they are the same for each build of a release.
    fn add_two_steps(&self, finding: Finding, choice: Choice) -> Finding {
        let cuda = choice.build.cuda;
        let mut wheel = Install { no_deps: true, ..self.with_pip(choice) };
        let libraries = wheel.packages.split_off(1);
        let libraries = Install::new(self.setup.python_installer.for_pypi(), libraries);
        let mut text =
            format!("Or keep the release, and take its makers' own build with CUDA {cuda}");
        if choice.build.needs_toolkit {
            text += &format!(", which needs an installed CUDA {} toolkit", cuda.major);
        }
        finding.action(text, Action::Install(wheel), &self.setup).action(
            "With that build, also install these libraries, which its index lacks",
            Action::Install(libraries),
            &self.setup,
        )
    }

    fn companions(&self) -> impl Iterator<Item = &&'a Package> {
        self.installed.iter().filter(|package| self.framework.companions.contains(&&*package.name))
    }

    /// The series of cuDNN to hold the build to. `None` where the newest, which it would get anyway, suits.
    fn cudnn_series(&self, build: &Build) -> Option<String> {
        let series = CUDNN.series(build.cudnn?, &self.gpus);
        let brings_cudnn = !build.needs_toolkit && build.installs_in_one_step();
        (!brings_cudnn || !CUDNN.is_newest(&series)).then_some(series)
    }

    fn with_conda(&self, Choice { build, version, .. }: Choice) -> Install {
        let minor_release = version.split('.').take(2).collect::<Vec<_>>().join(".");
        let cudnn = self
            .cudnn_series(build)
            .zip(CUDNN.conda)
            .map(|(series, name)| Requirement::series(name, series));
        let packages = [
            Requirement::series(build.package, minor_release),
            Requirement::series("cuda-version", build.cuda),
        ];
        Install::new(Installer::Conda, packages.into_iter().chain(cudnn))
    }

    fn with_pip(&self, Choice { build, version, keeps_release }: Choice) -> Install {
        // With its label a version differs from the installed one, so the installer replaces just
        // that package. Forcing it to reinstall would also upgrade every dependency.
        let mut packages = vec![Requirement::exactly(build.package, build.version_of(version))];
        let mut stale = Vec::new();
        for installed in self.companions() {
            let wanted = match keeps_release {
                true => other_release::kept_companion(installed, version, build),
                false => other_release::companion(&installed.name, version, Some(build)),
            };
            stale.extend(
                other_release::looks_met(&wanted, installed).then(|| installed.name.clone()),
            );
            packages.push(wanted);
        }
        let cudnn = self.cudnn_series(build).zip(CUDNN.pypi);
        packages.extend(cudnn.map(|(series, name)| {
            Requirement::series(format!("{name}-cu{}", build.cuda.major), series)
        }));
        packages.extend(build.also.iter().map(|(name, series)| Requirement::series(*name, series)));

        // Two builds under different names own the same files. With nothing known to be installed,
        // any of those without CUDA may be.
        let installed = self.installed.iter().map(|package| package.name.as_str());
        let assumed = self.framework.cpu_builds.iter().copied().filter(|_| self.faulty.is_none());
        let mut replaces: Vec<_> = installed
            .filter(|name| self.framework.has_distribution(name))
            .chain(assumed)
            .filter(|name| *name != build.distribution() && Some(*name) != self.framework.core)
            .map(str::to_owned)
            .collect();
        replaces.sort();
        replaces.dedup();
        // Removing one of two builds deletes files of the other, so that one must be written again.
        let is_installed =
            self.installed.iter().any(|package| package.name == build.distribution());
        if is_installed && !replaces.is_empty() && self.framework.core.is_none() {
            replaces.push(build.distribution().to_owned());
        }
        let looks_installed = keeps_release
            && is_installed
            && build.package == build.distribution()
            && build.label().is_none();
        Install {
            index: build.index(),
            links: if let Channel::Links(url) = build.channel {
                Some(url.to_owned())
            } else {
                None
            },
            reinstall: looks_installed && replaces.is_empty(),
            replaces: [replaces, stale].concat(),
            ..Install::new(self.setup.python_installer.for_pypi(), packages)
        }
    }
}
