//! What an installer has to be told of the indexes, and the wheels that it has chosen.

use cuready_http::address::shown;
use cuready_manifest::Locked;
use url::Url;

use crate::page::Link;
use crate::settings::Source;
use crate::{Index, Installer, Release, Result, UvSettings, Wanted, release};

/// The sources that an install command has to name, without their credentials.
#[derive(Clone, Default)]
pub struct NamedSources {
    /// The index in place of the usual one.
    pub index: Option<String>,
    /// The options for all the others, which pip, uv and a requirements file spell alike.
    pub options: Vec<String>,
    /// The option that makes uv choose among the indexes as the search did.
    pub strategy: Option<String>,
}

impl Index {
    /// What makes uv ask the same indexes in the same way.
    pub fn uv_settings(&self) -> Result<&UvSettings> {
        self.for_uv.as_ref().map_err(Clone::clone)
    }

    /// Whether the choice of this package's wheel depends on a setting that only an installer applies.
    pub fn needs_installer(&self, package: &str) -> bool {
        let is_refused = self.indexes.as_ref().map_or(true, |indexes| {
            indexes.of(package, || self.platform().markers()).iter().any(Result::is_err)
        });
        self.for_uv.is_ok() && (is_refused || self.limits_versions)
    }

    /// The one index that the project or the file ties a package to, with its credentials.
    pub fn pinned_index(&self, package: &str) -> Result<Option<String>> {
        let Ok(indexes) = &self.indexes else { return Ok(None) };
        match &indexes.pinned(package, || self.platform().markers())[..] {
            [] => Ok(None),
            [source] => Ok(Some(source.clone()?.url.into())),
            _ => indexes.of(package, || self.platform().markers())[0].clone().map(|_| None),
        }
    }

    /// The sources that this installer would not look in by itself. pip and uv do not read each
    /// other's settings, and must not take a package from another index than the one that was judged.
    pub fn named_sources(&self, installer: Installer) -> NamedSources {
        let mut named = NamedSources::default();
        let Ok(indexes) = &self.indexes else { return named };
        let is_other = installer != indexes.installer;
        let mut sources = indexes.common().filter(|source| source.exists()).peekable();
        while let Some(source) = sources.next() {
            let address = shown(&source.url);
            match source {
                _ if source.is_implied || !(is_other || source.is_unknown_to_installer) => {}
                Source { is_flat: true, .. } => {
                    named.options.push(format!("--find-links={address}"))
                }
                _ if sources.peek().is_none() => named.index = Some(address),
                _ => {
                    named.options.push(format!("--extra-index-url={address}"));
                    let strategy = format!("--index-strategy={}", indexes.strategy.name_in_uv());
                    named.strategy = Some(strategy).filter(|_| installer == Installer::Uv);
                }
            }
        }
        if indexes.has_no_index() && !named.options.is_empty() {
            named.options.push("--no-index".to_owned());
        }
        named
    }

    /// The releases on one index that is not among the configured ones, newest first. It is asked
    /// only once, since many networks shut such an index out.
    pub fn releases_on(&self, index: &str, wanted: &Wanted) -> Result<Vec<Release>> {
        let mut source = Source::at(index, "the index")?;
        source.is_tried_once = true;
        source.statuses_for_absent.push(403);
        let mut links = self.ask(&source, wanted.name())?.unwrap_or_default();
        links.iter_mut().for_each(|link| link.index = Some(shown(&source.url)));
        Ok(release::releases(&links, wanted, self.platform()))
    }

    /// The release that a lock file names, with its best wheel for the platform if it has one.
    pub fn locked_release(&self, locked: &Locked) -> Result<Option<Release>> {
        // A lock file has no credentials. Those of the indexes serve for the files on their servers.
        let common = self.indexes.iter().flat_map(|indexes| indexes.common());
        let pinned = self.pinned_index(locked.name.as_ref()).ok().flatten();
        let addresses = common.map(|source| source.url.clone());
        for url in addresses.chain(pinned.and_then(|address| address.parse().ok())) {
            self.client.take_credentials(url);
        }
        let link = |wheel: &cuready_manifest::Wheel| {
            let url = self.client.take_credentials(wheel.url.parse::<Url>().ok()?);
            let link = Link { is_local: url.scheme() == "file", ..Link::at(url) };
            let hash = wheel.sha256.clone().map(|hash| ("sha256".to_owned(), hash));
            Some(Link {
                name: wheel.name.clone(),
                hash: hash.or(link.hash),
                size: wheel.size,
                ..link
            })
        };
        let links: Vec<_> = locked.wheels.iter().filter_map(link).collect();
        let releases =
            release::releases(&links, &Wanted::parse(locked.name.as_ref())?, self.platform());
        Ok(releases.into_iter().find(|release| release.wheel.is_some()))
    }
}
