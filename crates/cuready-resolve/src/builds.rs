//! The builds of a framework that its makers publish under another name, or on an index of their own.

use std::env;

use cuready_catalogue::frameworks::{Build, Channel, FRAMEWORKS, Framework, TORCH_INDEXES};
use cuready_catalogue::releases::release_numbers;
use cuready_diagnose::find::Goal;
use cuready_index::{Wanted, redacted};
use cuready_model::inventory::{Binary, Code, Containers, Form, Inventory, Traits};
use pep508_rs::pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{Requirement, VersionOrUrl};

use crate::Request;
use crate::request::versions;

/// The variable that names a mirror of PyTorch's indexes, with a folder for each release of CUDA.
const MIRROR_VARIABLE: &str = "CUREADY_TORCH_INDEX";
/// So many translation units tell the judge that a library does not compile its kernels at run time.
const ASSUMED_CONTAINERS: u64 = 400;

/// The framework that a package is a part or a companion of, if its builds are known.
pub fn family(name: &str) -> Option<&'static Framework> {
    let is_its =
        |known: &&Framework| known.has_distribution(name) || known.companions.contains(&name);
    FRAMEWORKS.iter().filter(|framework| framework.is_foundation()).find(is_its)
}

/// The build's own index, or the user's mirror of it.
pub fn index_of(build: &Build) -> Option<String> {
    let index = build.index()?;
    let mirror = env::var(MIRROR_VARIABLE).ok().filter(|mirror| !mirror.is_empty());
    Some(match mirror.zip(index.strip_prefix(TORCH_INDEXES)) {
        Some((mirror, folder)) => format!("{}{folder}", mirror.trim_end_matches('/')),
        None => index,
    })
}

/// Whether an address without credentials is that of the build's index.
pub fn is_index_of(build: &Build, address: &str) -> bool {
    let is_same =
        |own: String| redacted(&own).trim_end_matches('/') == address.trim_end_matches('/');
    build.index().into_iter().chain(index_of(build)).any(is_same)
}

/// What a wheel on a maker's index holds by their build scripts, if that is enough to accept it. The
/// catalogue may list fewer targets than a wheel has, so only a scan can turn one down.
pub fn assumed_inventory(
    goal: &Goal,
    name: &str,
    version: &Version,
    wheel: &str,
    index: Option<&str>,
) -> Option<Inventory> {
    let (framework, index, version) = (family(name)?, index?, version.to_string());
    let is_its_build = |build: &&Build| {
        let is_listed = build.has_release(&version) || framework.companions.contains(&name);
        is_index_of(build, index) && is_listed && build.version_of(&version) == version
    };
    let is_for_linux_on_x86 = wheel.contains("linux") && wheel.ends_with("_x86_64.whl");
    let build = goal.builds_of(framework).into_iter().find(is_its_build);
    let build = build.filter(|_| is_for_linux_on_x86)?;

    let mut inventory = Inventory::of_wheel(wheel, name, &version, Vec::new());
    let mut images = build.images();
    images.sort();
    let containers = Containers {
        images,
        has_kernels: true,
        count: ASSUMED_CONTAINERS,
        bytes: 1,
        ..Containers::default()
    };
    inventory.binaries.push(Binary {
        path: format!("{wheel}!{name}"),
        package: inventory.distributions.first().cloned(),
        form: Form::Host,
        code: Code { registered: vec![containers], ..Code::default() },
        traits: Traits {
            toolkit: Some(build.cuda),
            links_torch: build.channel == Channel::PyTorchIndex,
            ..Traits::default()
        },
    });
    Some(inventory)
}

/// A request that takes a framework from one of its other builds.
pub struct Swap {
    pub build: &'static Build,
    /// The build's package, in the versions that both the user and the catalogue allow.
    pub wanted: Wanted,
    pub request: Request,
}

impl Swap {
    /// `None` if the request has this build already, or cannot be changed to it.
    pub fn new(request: &Request, framework: &Framework, build: &'static Build) -> Option<Self> {
        let is_own =
            |requirement: &Requirement| framework.has_distribution(requirement.name.as_ref());
        let position = request.requirements.iter().position(is_own);
        let asked = position.map(|at| &request.requirements[at]);
        let mut package = Wanted::parse(build.package).ok()?.requirement().clone();
        // A plug-in comes through an extra, so there the extras tell the builds apart.
        let is_same_package = asked.is_some_and(|asked| {
            asked.name == package.name
                && (framework.core.is_none() || asked.extras == package.extras)
        });
        let index = index_of(build);
        let is_change = match &index {
            Some(index) => request.indexes.get(build.distribution()) != Some(index),
            None => build.channel == Channel::PyPi && asked.is_some() && !is_same_package,
        };
        let is_one_file =
            asked.is_some_and(|asked| matches!(asked.version_or_url, Some(VersionOrUrl::Url(_))));
        if !is_change || is_one_file {
            return None;
        }

        let allowed = without_labels(asked.map(versions).unwrap_or_default());
        package.version_or_url = Some(VersionOrUrl::VersionSpecifier(allowed.clone()));
        let mut request = request.clone();
        request
            .preferred
            .retain(|name, _| family(name).is_none_or(|own| own.name != framework.name));
        if let Some(position) = position {
            request.requirements.retain(|requirement| !is_own(requirement));
            request.requirements.insert(position, package.clone());
        }
        let mut limits: Vec<_> = allowed.iter().map(ToString::to_string).collect();
        if let Some(index) = index {
            let (first, last) = build.releases;
            let known = format!(">={first},<{}", cuready_catalogue::releases::next_series(last));
            request.limit(build.distribution(), &known);
            limits.push(known);
            for name in framework.companions.iter().chain([&build.distribution()]) {
                request.indexes.insert((*name).to_owned(), index.clone());
            }
            for companion in &mut request.requirements {
                if framework.companions.contains(&companion.name.as_ref()) {
                    let allowed = without_labels(versions(companion));
                    companion.version_or_url = Some(VersionOrUrl::VersionSpecifier(allowed));
                }
            }
            let also = build.also.iter().map(|(name, series)| format!("{name}=={series}.*"));
            request.requirements.extend(also.filter_map(|line| line.parse().ok()));
        }
        let wanted =
            Wanted::parse(&format!("{}{}", build.distribution(), limits.join(","))).ok()?;
        Some(Self { build, wanted, request })
    }

    /// No release that it can lead to is newer than this.
    pub fn newest(&self) -> Vec<u32> {
        // PyPI has releases that came after the catalogue, and those are scanned.
        match self.build.index() {
            Some(_) => release_numbers(self.build.releases.1),
            None => vec![u32::MAX],
        }
    }
}

/// `==2.9.1` for `==2.9.1+cu130`: the same release in any build.
fn without_labels(versions: VersionSpecifiers) -> VersionSpecifiers {
    let plain = versions.iter().map(|specifier| {
        let text = specifier.to_string();
        text.split('+').next().and_then(|text| text.parse().ok()).unwrap_or(specifier.clone())
    });
    plain.collect()
}
