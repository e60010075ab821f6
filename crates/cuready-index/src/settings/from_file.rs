//! The indexes that a file of requirements names.

use std::path::Path;

use cuready_manifest as manifest;
use pep508_rs::MarkerTree;

use super::{Indexes, Pin, Source, Strategy};
use crate::Result;

const LABEL: &str = "an index in the file";

fn source(address: &str, is_flat: bool) -> Result<Source> {
    let source = match is_flat {
        true => Source::flat(address, Path::new("."), LABEL)?,
        false => Source::at(address, LABEL)?,
    };
    // An index in a bucket, as PyTorch's are, answers 403 for what it does not have.
    Ok(Source { is_unknown_to_installer: true, statuses_for_absent: vec![403, 404, 410], ..source })
}

impl Indexes {
    /// The file's indexes come before the configured ones, and its default index replaces them.
    pub(super) fn with(mut self, file: &manifest::Indexes) -> Result<Self> {
        if file.default.is_some() || file.no_index {
            self.sources.retain(|source| source.as_ref().is_ok_and(|source| source.is_flat));
        }
        let listed = file.extra.iter().chain(&file.default).filter(|_| !file.no_index);
        let flat = file.find_links.iter().map(|address| source(address, true));
        let added = flat.chain(listed.map(|address| source(address, false)));
        self.sources.splice(0..0, added.collect::<Result<Vec<_>>>()?.into_iter().map(Ok));
        if !file.extra.is_empty() {
            self.strategy = match file.strategy {
                manifest::Strategy::FirstIndex => Strategy::FirstIndex,
                manifest::Strategy::FirstMatch => Strategy::FirstMatch,
                manifest::Strategy::BestMatch => Strategy::BestMatch,
            };
        }
        for manifest::Pin { package, index, is_flat } in &file.pins {
            self.pins.retain(|pin| pin.package != *package);
            let (package, source) = (package.clone(), source(index, *is_flat));
            self.pins.push(Pin { package, marker: MarkerTree::TRUE, source });
        }
        Ok(self)
    }
}
