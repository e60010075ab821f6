//! The commands that install a set, and its file of pins.

use std::collections::BTreeMap;

use cuready_catalogue::frameworks::TORCH;
use cuready_finding::{Action, Install, Installer, Requirement};
use cuready_index::holders::is_nvidias;
use cuready_index::{Index, Wanted, redacted};
use pep508_rs::VersionOrUrl;

use crate::{Package, Set, Source};

/// What an install command names.
#[derive(Clone, Copy)]
pub enum Style<'a> {
    /// Each package that was asked for.
    Packages,
    /// The user's file of requirements, so that its options and its unjudged lines count too.
    Requirements(&'a str),
    /// The file of pins at this path.
    Pins(&'a str),
}

impl Set {
    /// The steps that install it. They name the packages that an installer would choose otherwise.
    pub fn install(&self, style: Style, index: &Index, installer: Installer) -> Vec<Action> {
        let with_file = |file: &str, packages: Vec<_>| {
            let install =
                Install { file: Some(file.to_owned()), ..Install::new(installer, packages) };
            // The file names its own indexes, but not those of the other installer's settings.
            let is_known =
                installer == index.installer() || index.options().from_file.default.is_some();
            let is_named = index.options().index_url.is_some() && !matches!(style, Style::Pins(_));
            vec![Action::Install(if is_known && !is_named {
                install
            } else {
                from_usual_sources(install, index)
            })]
        };
        let request = &self.path.request;
        match style {
            Style::Pins(file) => with_file(file, Vec::new()),
            // The file would contradict another build.
            Style::Requirements(file) if self.path.builds.is_empty() => {
                let is_fixed =
                    |name| request.on(name).any(|own| Wanted::of(own.clone()).is_pinned());
                let is_judged =
                    |name: &str| request.asks_for(name) && self.judged.members.contains_key(name);
                let open = self.packages.iter().filter(|package| {
                    (is_judged(&package.name) || self.is_held(package)) && !is_fixed(&package.name)
                });
                with_file(file, open.map(|package| self.requirement(package)).collect())
            }
            _ => {
                let mut named: Vec<_> = self
                    .packages
                    .iter()
                    .filter(|package| {
                        request.asks_for(&package.name)
                            || self.is_held(package)
                            || package.index.is_some()
                    })
                    .collect();
                let position = |name: &str| {
                    request.requirements.iter().position(|own| own.name.as_ref() == name)
                };
                named.sort_by_key(|package| position(&package.name).unwrap_or(usize::MAX));
                self.steps(&named, index, installer)
            }
        }
    }

    /// Whether an installer has to be told the package's version, or it would take one that fails.
    pub(crate) fn is_held(&self, package: &Package) -> bool {
        // Each build of PyTorch requires exact versions of NVIDIA's libraries.
        let is_torchs = is_nvidias(&package.name) && self.package(TORCH.module).is_some();
        let is_fixed = is_torchs
            || self.members.iter().any(|member| {
                member.is_essential
                    && member.pins(&package.name)
                    && self.path.request.asks_for(&member.name)
            });
        !is_fixed && self.path.faults.iter().any(|fault| fault.package == package.name)
    }

    /// The package in its exact version, with the extras that were asked for.
    pub(crate) fn requirement(&self, package: &Package) -> Requirement {
        let mut asked = self.path.request.on(&package.name);
        let Some(mut all) = asked.next().cloned() else {
            return Requirement::exactly(&package.name, &package.version);
        };
        all.extras.extend(asked.flat_map(|more| more.extras.clone()));
        let name = Wanted::of(all.clone()).name_with_extras();
        match all.version_or_url {
            Some(VersionOrUrl::Url(url)) => {
                Requirement::any(format!("{name} @ {}", redacted(url.as_str())))
            }
            _ => Requirement::exactly(name, &package.version),
        }
    }

    /// A package from an index of its own gets a step of its own, so that this index is never asked
    /// for any other package.
    pub(crate) fn steps(
        &self,
        packages: &[&Package],
        index: &Index,
        installer: Installer,
    ) -> Vec<Action> {
        let install = |packages: &[&Package]| {
            Install::new(installer, packages.iter().map(|package| self.requirement(package)))
        };
        let mut by_index: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for package in packages {
            by_index.entry(package.index.clone()).or_default().push(*package);
        }
        // PyTorch's indexes also have all that their own packages require.
        let is_torchs = |package: &&Package| {
            package.version.is_local()
                && crate::builds::family(&package.name).is_some_and(|own| own.name == TORCH.name)
        };
        if by_index.len() == 1
            && packages.iter().all(|package| package.index.is_some() && is_torchs(package))
        {
            return vec![Action::Install(Install {
                index: packages[0].index.clone(),
                ..install(packages)
            })];
        }
        by_index.remove(&None);
        let own_steps = by_index.into_iter().map(|(index, own)| Install {
            index,
            no_deps: true,
            // Without a label, the installer would take another build of that release for this one.
            reinstall: own.iter().any(|package| !package.version.is_local()),
            ..install(&own)
        });

        let last = from_usual_sources(install(packages), index);
        own_steps.chain([last]).map(Action::Install).collect()
    }
}

/// The install, aimed at the indexes that the search has asked.
pub(crate) fn from_usual_sources(install: Install, index: &Index) -> Install {
    let sources = index.named_sources(install.installer.unwrap_or_default());
    let source_options = sources.options.into_iter().chain(sources.strategy).collect();
    Install { index: sources.index, source_options, ..install }
}

/// The lines of a requirements file that pins every package of the set. pip and uv both read it.
pub fn pins(set: &Set, index: &Index) -> Vec<String> {
    let sources = index.named_sources(index.installer());
    let mut lines = Vec::from_iter(sources.index.map(|url| format!("--index-url={url}")));
    lines.extend(sources.options);
    for package in set.packages.iter().filter(|own| !matches!(own.source, Source::Installed)) {
        let Package { name, version, .. } = package;
        let is_url =
            |own: &pep508_rs::Requirement| matches!(own.version_or_url, Some(VersionOrUrl::Url(_)));
        // A file can name only indexes for all of its packages, so the wheel goes by its address.
        let is_elsewhere = package.index.is_some() || set.path.request.on(name).any(is_url);
        lines.push(match &package.source {
            Source::Wheel(release) if is_elsewhere => {
                format!("{name} @ {}", release.address().unwrap_or_default())
            }
            _ => format!("{name}=={version}"),
        });
    }
    lines
}
