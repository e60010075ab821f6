//! The versions of torchvision and torchaudio that go with a release of PyTorch.

use cuready_catalogue::frameworks::{Build, TORCH};
use cuready_catalogue::releases::{is_among, release_numbers};
use cuready_catalogue::stack::limits::companion_series;
use cuready_finding::{Requirement, Version};
use cuready_model::inventory::Package;

use super::installed::release_of;
use super::requirement::Allowed;

/// The companion to install beside the release `torch`, which comes from `build` or else from PyPI.
pub fn companion(name: &str, torch: &str, build: Option<&Build>) -> Requirement {
    let series = companion_series(name, torch);
    let is_too_new =
        |version: &str| series.as_ref().is_some_and(|last| !is_among(("", last), version));
    let mut releases =
        cuready_releases::of(name).iter().filter(|release| !is_too_new(&release.version));
    let tabled = releases.find_map(|release| {
        let allowed = Allowed::of(&release.requirements, TORCH.module)?;
        allowed.contains(torch).then(|| (release, allowed.only().is_some()))
    });
    match (tabled, build) {
        (Some((release, true)), Some(build)) => {
            Requirement::exactly(name, build.version_of(&release.version))
        }
        (Some((release, _)), None) => Requirement::exactly(name, &release.version),
        // A release that serves several of PyTorch's is not on each of their indexes.
        (Some((release, false)), Some(_)) => {
            let numbers = release_numbers(&release.version);
            let series: Vec<_> = numbers.iter().take(2).map(ToString::to_string).collect();
            Requirement::series(name, series.join("."))
        }
        (None, _) => match series {
            Some(series) => Requirement::series(name, series),
            None => Requirement::any(name),
        },
    }
}

/// The same where PyTorch keeps its release, so that a companion of the right series keeps its own.
pub fn kept_companion(installed: &Package, torch: &str, build: &Build) -> Requirement {
    let wanted = companion(&installed.name, torch, Some(build));
    let Some(own) = release_of(installed) else { return wanted };
    // Where the table has this very release, it would have been chosen if the index were sure to have it.
    let is_tabled =
        cuready_releases::of(&installed.name).iter().any(|release| release.version == own);
    match !is_tabled && looks_met(&wanted, installed) {
        true => Requirement::exactly(&installed.name, build.version_of(own)),
        false => wanted,
    }
}

/// Whether an installer would take the installed package for this requirement, and so leave another
/// build of it in place. Such a package must be removed first.
pub fn looks_met(requirement: &Requirement, installed: &Package) -> bool {
    let Some(release) = release_of(installed) else { return false };
    match &requirement.version {
        Some(Version::Exactly(version)) => version == release,
        Some(Version::Series(series)) => is_among((series, series), release),
        Some(Version::AtLeast(_)) | None => true,
    }
}
