//! The table of releases that cuready ships: looking a wheel up in it, and making its rows.

use cuready_model::target::normalised_name;
use cuready_releases::Release as Row;
use pep508_rs::pep440_rs::Version;

use crate::page::Link;
use crate::platform::WheelName;
use crate::{Index, Result, Wanted, fail, release};

/// What the patches of one minor release share: 2.9 for 2.9.1, and 0.0.33 for 0.0.33.post2.
pub fn series(version: &Version) -> Vec<u64> {
    let numbers = version.release();
    let len = if numbers.starts_with(&[0, 0]) { 3 } else { 2 };
    numbers.iter().copied().chain([0]).take(len).collect()
}

impl Link {
    /// The table's row for this very wheel.
    pub fn row(&self) -> Option<&'static Row> {
        let rows = cuready_releases::of(&normalised_name(WheelName::parse(&self.name)?.project));
        let hash = self.sha256()?;
        rows.iter().find(|row| row.has_wheel(hash))
    }
}

impl Index {
    /// A package's rows: the last patch of each minor release from the day `since` on, which is
    /// written as 2024-01-31. Only the releases that are not among the `known` rows are downloaded.
    pub fn tabulate(&self, package: &str, since: &str, known: &[Row]) -> Result<Vec<Row>> {
        let wanted = Wanted::parse(package)?;
        let links = self.links(&wanted)?;
        let mut releases = release::releases(&links, &wanted, self.platform());
        releases.retain(|release| release.wheel.is_some() && release.yanked().is_none());
        releases.dedup_by_key(|release| series(&release.version));
        let mut rows = Vec::new();
        for (version, wheel) in releases.into_iter().filter_map(|r| Some((r.version, r.wheel?))) {
            if wheel.uploaded.as_deref().is_none_or(|day| day < since) {
                continue;
            }
            let is_known = |row: &&Row| wheel.sha256().is_some_and(|hash| row.has_wheel(hash));
            let inventory = match known.iter().find(is_known) {
                Some(row) => row.inventory(),
                None => wheel.scan(&self.client)?,
            };
            if let Some(problem) = inventory.problems.first() {
                return fail!("{}: {}", problem.path, problem.message);
            }
            let is_sibling = |link: &&Link| {
                WheelName::parse(&link.name).is_some_and(|name| {
                    name.version == version && self.platform().is_its_system(&name)
                })
            };
            let mut row = Row::of_scan(package, &version.to_string(), &inventory);
            row.set_hashes(links.iter().filter(is_sibling).filter_map(Link::sha256));
            row.requires_python = wheel.requires_python;
            rows.push(row);
        }
        Ok(rows)
    }
}
