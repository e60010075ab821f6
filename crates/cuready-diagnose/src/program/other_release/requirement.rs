//! The versions that one `Requires-Dist` line, or a `Requires-Python`, allows.

use cuready_model::target::{normalised_name, split_name};
use pep440_rs::{Operator, Version, VersionSpecifiers};

/// A set of versions.
pub struct Allowed(VersionSpecifiers);

impl Allowed {
    /// Reads `>=2.6,<3`, with or without brackets.
    pub fn parse(text: &str) -> Option<Self> {
        text.trim().trim_matches(['(', ')']).parse().ok().map(Self)
    }

    /// What these lines ask of a package. `None` if they do not require it, or only through an extra.
    pub fn of(lines: &[String], package: &str) -> Option<Self> {
        lines.iter().find_map(|line| {
            let (requirement, marker) = line.split_once(';').unwrap_or((line, ""));
            let (name, rest) = split_name(requirement);
            let versions = rest.split_once(']').map_or(rest, |(_, versions)| versions);
            let applies = normalised_name(name) == package && !marker.contains("extra");
            applies.then(|| Self::parse(versions))?
        })
    }

    pub fn contains(&self, version: &str) -> bool {
        version.parse::<Version>().is_ok_and(|version| self.0.contains(&version))
    }

    /// The version, if there is only one.
    pub fn only(&self) -> Option<String> {
        let pin = self.0.iter().find(|specifier| *specifier.operator() == Operator::Equal)?;
        Some(pin.version().to_string())
    }
}
