//! The members' requirements that the installed versions do not meet.

use std::collections::HashMap;
use std::env::consts::ARCH;
use std::sync::Arc;

use cuready_catalogue::frameworks::{Framework, is_gpu_word};
use cuready_catalogue::stack::limits::UNDECLARED_LIMITS;
use cuready_model::inventory::{Inventory, Package};
use cuready_model::stack::{Member, Python, UnmetRequirement};
use cuready_scan::Installed;
use pep508_rs::pep440_rs::Version;
use pep508_rs::{ExtraName, MarkerEnvironment, MarkerEnvironmentBuilder, VersionOrUrl};

/// Only the requirements on frameworks and on NVIDIA's packages are looked at. `pip check` has the rest.
pub fn unmet(
    members: &[Member],
    targets: &[&Inventory],
    installed: &[Installed],
    python: Option<&Python>,
) -> Vec<UnmetRequirement> {
    // The first of a name hides the rest.
    let packages = installed.iter().rev().map(Installed::package);
    let by_name: HashMap<_, _> = packages.map(|package| (package.name.as_str(), package)).collect();
    let markers = markers(python);
    let mut unmet = Vec::new();
    for Member { package, .. } in members {
        let metadata = targets.iter().find_map(|target| target.metadata_of(package));
        let lines = metadata.iter().flat_map(|metadata| &metadata.requirements);
        let declared = lines.filter_map(|line| declared(package, line, &by_name, markers.as_ref()));
        for found in declared.chain(undeclared(package, &by_name)) {
            // A requirement is often repeated under several extras.
            let is_same = |known: &UnmetRequirement| {
                (&known.package, &known.installed) == (&found.package, &found.installed)
            };
            if !unmet.iter().any(is_same) {
                unmet.push(found);
            }
        }
    }
    unmet
}

type ByName<'a> = HashMap<&'a str, &'a Arc<Package>>;

fn declared(
    package: &Arc<Package>,
    line: &str,
    installed: &ByName,
    markers: Option<&MarkerEnvironment>,
) -> Option<UnmetRequirement> {
    let requirement = cuready_manifest::parse_requirement(line)?;
    let other = *installed.get(requirement.name.as_ref())?;
    let framework = Framework::of_distribution(&other.name);
    if framework.is_none() && !other.name.starts_with("nvidia-") {
        return None;
    }
    // Nothing records which extras were installed, but a framework's own plug-in comes through one.
    let is_plug_in = framework.is_some_and(|framework| framework.has_distribution(&package.name));
    let is_installed = |extra: &ExtraName| is_plug_in && extra.as_ref().split('-').any(is_gpu_word);
    let marker = requirement.marker.simplify_extras_with(is_installed);
    let applies = marker.is_true() || markers.is_some_and(|markers| marker.evaluate(markers, &[]));
    let VersionOrUrl::VersionSpecifier(wanted) = requirement.version_or_url? else { return None };
    let version: Version = other.version.as_ref()?.parse().ok()?;
    // A nightly or a vendor's build, such as 2.9.0a0+git1234, counts as the release that it leads to.
    let is_met = wanted.contains(&version) || wanted.contains(&version.only_release());
    (applies && !is_met).then(|| UnmetRequirement {
        package: Arc::clone(package),
        installed: Arc::clone(other),
        wanted_version: wanted.to_string(),
        is_undeclared: false,
    })
}

fn undeclared(package: &Arc<Package>, installed: &ByName) -> Vec<UnmetRequirement> {
    let limits = UNDECLARED_LIMITS.iter().filter(|limit| limit.distribution == package.name);
    let broken = limits.filter_map(|limit| {
        let other = *installed.get(limit.other)?;
        limit.is_broken_by(package.version.as_ref()?, other.version.as_ref()?).then(|| {
            UnmetRequirement {
                package: Arc::clone(package),
                installed: Arc::clone(other),
                wanted_version: format!("<{}", limit.breaks_at),
                is_undeclared: true,
            }
        })
    });
    broken.collect()
}

/// What the conditions in requirements are compared with.
fn markers(python: Option<&Python>) -> Option<MarkerEnvironment> {
    let version = python?.version.as_deref()?.trim_end_matches('t');
    let builder = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: version,
        os_name: "posix",
        platform_machine: ARCH,
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system: "Linux",
        platform_version: "",
        python_full_version: version,
        python_version: version,
        sys_platform: "linux",
    };
    builder.try_into().ok()
}
