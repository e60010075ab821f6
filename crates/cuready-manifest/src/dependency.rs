//! One requirement as pip takes it: PEP 508's form, or a bare URL or path.

use pep508_rs::pep440_rs::VersionSpecifiers;
use pep508_rs::{ExtraName, MarkerTree, PackageName, Requirement, VersionOrUrl};

use crate::error::Result;
use crate::file::Position;
use crate::location::{self, Artifact};
use crate::manifest::{Manifest, Role};
use crate::marker::Markers;
use crate::redact::quoted;

#[derive(Clone)]
pub struct Dependency {
    /// `None` for a bare URL or path.
    pub name: Option<PackageName>,
    pub extras: Vec<ExtraName>,
    pub versions: VersionSpecifiers,
    /// The URL or the path that it comes from, in place of an index.
    pub location: Option<String>,
    /// What to show if it is skipped.
    pub text: String,
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// A URL may hold `;`, so there a marker needs a space beside its `;`.
fn split_marker(text: &str) -> (&str, Option<&str>) {
    let starts_marker = |&(offset, _): &(usize, &str)| {
        text[..offset].ends_with([' ', '\t']) || text[offset + 1..].starts_with([' ', '\t'])
    };
    let mut semicolons = text.match_indices(';');
    let is_url = text.split(';').next().is_some_and(|start| start.contains("://"));
    match if is_url { semicolons.find(starts_marker) } else { semicolons.next() } {
        Some((offset, _)) => (text[..offset].trim(), Some(&text[offset + 1..])),
        None => (text.trim(), None),
    }
}

fn parse_extras(list: &str) -> Option<Vec<ExtraName>> {
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    names.map(|name| name.parse().ok()).collect()
}

/// Splits `name[extra] rest`. `Requirement::from_str` is not used, since it panics at `a_>1`.
pub fn split_name(text: &str) -> Option<(PackageName, Vec<ExtraName>, &str)> {
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    let (extras, rest) = match rest.trim_start().strip_prefix('[') {
        Some(rest) => rest.split_once(']')?,
        None => ("", rest),
    };
    let name = Some(name).filter(|name| !name.is_empty())?.parse().ok()?;
    Some((name, parse_extras(extras)?, rest.trim()))
}

/// Reads `>=1,<2`, which may be in parentheses or end in a comma.
pub fn parse_versions(text: &str) -> Option<VersionSpecifiers> {
    let text =
        text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text).trim();
    text.strip_suffix(',').unwrap_or(text).parse().ok()
}

/// Says what is wrong with text that is no requirement.
fn fault(text: &str) -> &'static str {
    match split_name(text) {
        _ if !text.is_ascii() => "it has a character that is not ASCII",
        _ if text.contains("${") => "it has a variable that has no value here",
        _ if text.contains('#') => "a comment needs a space before its `#`",
        _ if ["pip ", "pip3 ", "conda "].iter().any(|command| text.starts_with(command)) => {
            "write only the packages, one a line, without the command"
        }
        Some((_, _, rest)) if rest.starts_with('=') && !rest.starts_with("==") => {
            "pip needs `==` before a version; a single `=` is conda's, for an environment.yml"
        }
        Some((_, _, rest)) if rest.starts_with(['<', '>', '=', '!', '~', '(']) => {
            "its versions should look like `==2.4.1`, `==2.4.*` or `>=2.4,<3`"
        }
        _ => "it should look like `torch`, `torch>=2.4` or `jax[cuda12]==0.4.30`",
    }
}

impl Dependency {
    /// Any release of a package.
    pub fn named(name: PackageName) -> Self {
        Self { text: name.to_string(), name: Some(name), ..Self::unnamed() }
    }

    fn unnamed() -> Self {
        let versions = VersionSpecifiers::empty();
        Self { name: None, extras: Vec::new(), versions, location: None, text: String::new() }
    }

    /// `None` if its marker does not hold.
    pub fn parse(text: &str, markers: Markers, position: Position) -> Result<Option<Self>> {
        let (text, marker) = split_marker(text);
        let dependency = Self::without_marker(text).ok_or_else(|| {
            position.error(format!("{} is not a requirement: {}", quoted(text), fault(text)))
        })?;
        Ok(markers.hold(marker, position)?.then(|| Self { text: text.to_owned(), ..dependency }))
    }

    fn without_marker(text: &str) -> Option<Self> {
        let named = split_name(text);
        if let Some((name, extras, rest)) = named.clone()
            && let Some(location) = rest.strip_prefix('@').map(str::trim)
        {
            let location = Some(location).filter(|location| !location.is_empty())?.to_owned();
            return Some(Self { extras, location: Some(location), ..Self::named(name) });
        }
        let with_extras = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let (location, extras) = with_extras.unwrap_or((text, ""));
        // Only the first word counts, so that a sentence with a URL in it is an error.
        if location.split([' ', '\t', '=', '<', '>']).next().is_some_and(location::is_location) {
            let (extras, location) = (parse_extras(extras)?, Some(location.to_owned()));
            return Some(Self { extras, location, ..Self::unnamed() });
        }
        let (name, extras, rest) = named?;
        Some(Self { extras, versions: parse_versions(rest)?, ..Self::named(name) })
    }

    /// Takes it from a URL or a path that the file gives elsewhere.
    pub fn relocate(&mut self, location: String) {
        self.text = match &self.name {
            Some(name) => format!("{name} @ {location}"),
            None => location.clone(),
        };
        self.location = Some(location);
    }

    /// Adds it to the manifest, or to the manifest's list of what is skipped.
    pub fn add(self, role: Role, position: Position, manifest: &mut Manifest) -> Result<()> {
        let Self { mut name, extras, versions, location, text } = self;
        let artifact = location.map(|text| location::artifact(&text, position)).transpose()?;
        let version_or_url = match artifact {
            None => (!versions.is_empty()).then_some(VersionOrUrl::VersionSpecifier(versions)),
            Some(Artifact::Wheel(url)) => {
                let file_name = location::file_name(&url);
                name = name.or_else(|| file_name.split_once('-')?.0.parse().ok());
                Some(VersionOrUrl::Url(url.into()))
            }
            Some(Artifact::Skipped(reason)) => {
                manifest.skip(&text, reason);
                return Ok(());
            }
        };
        let name = name.filter(|name| !name.as_ref().is_empty()).ok_or_else(|| {
            position.error(format!("{} is not named like NAME-VERSION-TAGS.whl", quoted(&text)))
        })?;
        let marker = MarkerTree::TRUE;
        manifest.list(role).push(Requirement {
            name,
            extras,
            version_or_url,
            marker,
            origin: None,
        });
        Ok(())
    }
}
