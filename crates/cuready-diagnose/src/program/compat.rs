//! The fix that keeps a driver which is too old, and adds NVIDIA's forward-compatibility libcuda.

use cuready_arch::{Branch, Gpu};
use cuready_catalogue::compat::CompatPackage;
use cuready_finding::{
    Action, EnvChange, Finding, Fix, Install, Installer, Requirement, Setup, Severity,
};
use cuready_model::host::{OperatingSystem, Snapshot};

use super::{Question, remedy};
use crate::host;

/// A machine on which a forward-compatibility package could be installed.
#[derive(Clone, Copy)]
pub struct CompatSite<'a> {
    gpus: &'a [Gpu],
    /// The branch of the kernel module.
    driver: Branch,
    /// The system's installer, if NVIDIA has a repository for it.
    installer: Option<Installer>,
    setup: Setup,
}

impl<'a> CompatSite<'a> {
    /// The machine that the user described. `None` for a real host, of which a question says too little.
    pub fn described(question: &Question<'a>) -> Option<Self> {
        let driver = question.driver.filter(|_| !question.is_real)?.branch();
        Some(Self { gpus: question.gpus, driver, installer: None, setup: question.setup })
    }

    /// `None` where the driver is Windows's, or such a libcuda is loaded already.
    pub fn of_host(snapshot: &Snapshot, gpus: &'a [Gpu]) -> Option<Self> {
        let place = &snapshot.passive.place;
        if place.os != OperatingSystem::Linux || place.is_wsl {
            return None;
        }
        Some(Self {
            gpus,
            driver: host::branch_without_compat(snapshot)?,
            installer: host::system_installer(place)
                .filter(|installer| matches!(installer, Installer::Apt | Installer::Dnf)),
            setup: Setup::of(place),
        })
    }

    /// Adds the package after each fix that installs a newer driver, where one would do instead.
    pub fn offer(&self, findings: &mut [Finding]) {
        for finding in findings.iter_mut().filter(|finding| finding.severity != Severity::Note) {
            let mut fixes = finding.fixes.iter().enumerate();
            let found = fixes.find_map(|(at, fix)| {
                let needed = remedy::driver_installed_by(&fix.action)?;
                Some((at + 1, CompatPackage::choose(self.gpus, self.driver, needed)?))
            });
            if let Some((at, package)) = found {
                finding.fixes.splice(at..at, self.fixes(package));
            }
        }
    }

    fn fixes(&self, package: &CompatPackage) -> [Fix; 2] {
        let install = Install {
            installer: self.installer,
            packages: vec![Requirement::any(package.name())],
            ..Install::default()
        };
        let text = format!(
            "Or keep this driver, and install {} from NVIDIA's CUDA repository, which a data-centre GPU allows",
            package.name()
        );
        let load = Action::set_env("LD_LIBRARY_PATH", EnvChange::Prepend(package.folder()));
        [
            Fix::new(text, Action::Install(install), &self.setup),
            Fix::new("With that package, have programs load its libcuda", load, &self.setup),
        ]
    }
}
