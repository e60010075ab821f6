//! What a file of requirements would install, as it stands.

use cuready_diagnose::find::{Member, not_built};
use cuready_finding::Finding;
use cuready_index::Index;
use cuready_index::holders::may_hold_code;
use cuready_manifest::Manifest;
use cuready_model::target::{normalised_name, split_name};

use crate::members::{Contents, Depth};
use crate::{Package, Request, Resolver, Result, Source, conda};

/// A requirement whose code was not looked at, since it would have to be built.
pub struct Unjudged {
    /// The requirement.
    pub text: String,
    /// Why, as a clause: "it has no wheel".
    pub reason: String,
}

impl Unjudged {
    /// The requirements that a file's reader has left out.
    pub fn of_file(file: &Manifest) -> impl Iterator<Item = Self> {
        file.skipped
            .iter()
            .map(|own| Self { text: own.text.clone(), reason: own.reason.to_string() })
    }

    /// The packages that have no wheel.
    pub fn among(packages: &[Package]) -> impl Iterator<Item = Self> {
        let unbuilt = packages.iter().filter(|package| matches!(package.source, Source::Code));
        unbuilt.map(|Package { name, version, .. }| Self {
            text: format!("{name}=={version}"),
            reason: "it has no wheel, so the installer will build it".to_owned(),
        })
    }

    /// The finding that lists them, if there are any.
    pub fn finding(all: impl Iterator<Item = Self>) -> Option<Finding> {
        let all: Vec<_> = all.collect();
        let reasons: Vec<_> =
            all.iter().map(|own| format!("{}: {}", own.text, own.reason)).collect();
        not_built(&reasons, all.iter().any(Self::may_hold_code))
    }

    /// Whether its name, or the last part of its address, suggests GPU code.
    pub fn may_hold_code(&self) -> bool {
        let last = self.text.rsplit('/').next().unwrap_or_default();
        [&*self.text, last].iter().any(|text| may_hold_code(&normalised_name(split_name(text).0)))
    }
}

/// The packages that installing from the file would bring, with the contents of those that may hold
/// GPU code, on the current rayon pool. `installed` are conda's packages, if it is conda's file.
/// `resolver` is called only if the file leaves versions open.
pub fn members_of_file<'a>(
    file: &Manifest,
    installed: &[Member],
    index: &'a Index,
    resolver: impl FnOnce() -> Result<Resolver<'a>>,
) -> Result<(Vec<Member>, Vec<Unjudged>)> {
    let mut request = Request::default();
    request.add_file(file);
    let mut contents = Contents::new(index);
    let packages = if file.format.is_lock() {
        file.locked.iter().map(|locked| Package::locked(locked, index)).collect::<Result<_>>()?
    } else if request.requirements.is_empty() {
        Vec::new()
    } else {
        let mut resolver = resolver()?;
        conda::share(installed, &mut resolver, &mut contents, &mut request)?;
        resolver.resolve(&request, &[])?
    };
    let depth = if index.options().with_dependencies { Depth::Libraries } else { Depth::Optional };
    let mut members = contents.members(&packages, &request, None, depth)?;
    members.retain(|member| !installed.iter().any(|own| own.name == member.name));
    members.extend(installed.iter().cloned());
    Ok((members, Unjudged::of_file(file).chain(Unjudged::among(&packages)).collect()))
}
