//! An installed distribution, as other crates see it.

use std::sync::Arc;

use cuready_model::inventory::Package;
use cuready_model::path::dll_stem;

use super::distribution::Distribution;
use super::record::row_path;

/// A distribution in an environment.
pub struct Installed(pub(super) Distribution);

impl Installed {
    /// Its name, its version and the place of its metadata.
    pub fn package(&self) -> &Arc<Package> {
        &self.0.package
    }

    /// The shared libraries in its `RECORD`, each with its path below `site-packages` and its size.
    pub fn libraries(&self) -> Vec<(String, Option<u64>)> {
        let record = self.0.text("RECORD").unwrap_or_default();
        let library = |row: &str| {
            let is_library = |path: &String| {
                path.ends_with(".so") || path.contains(".so.") || dll_stem(path).is_some()
            };
            let path = row_path(row).filter(is_library)?;
            Some((path, row.rsplit(',').next()?.trim().parse().ok()))
        };
        let may_name_one = |row: &&str| [".so", ".dll", ".pyd"].iter().any(|end| row.contains(end));
        record.lines().filter(may_name_one).filter_map(library).collect()
    }
}
