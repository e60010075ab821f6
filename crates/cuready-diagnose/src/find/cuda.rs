//! The releases of CUDA that PyTorch is built with, and those that a package built on it can work beside.

use std::collections::BTreeMap;

use cuready_arch::CudaVersion;
use cuready_catalogue::frameworks::TORCH;
use cuready_catalogue::stack::limits::{LibraryChoice, library_choice};
use cuready_model::inventory::Inventory;

use crate::program::{named_cuda, required_cuda};

/// Some releases of CUDA with one major number.
#[derive(Clone, Copy, PartialEq)]
pub struct CudaRange {
    pub(super) first: CudaVersion,
    pub(super) last: CudaVersion,
}

impl CudaRange {
    fn up_to(last: CudaVersion) -> Self {
        Self { first: CudaVersion::new(last.major, 0), last }
    }

    pub(super) fn only(version: CudaVersion) -> Self {
        Self { first: version, last: version }
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

/// The ranges of one package, the oldest first. There are none if it does not depend on PyTorch's CUDA.
pub(super) fn cuda_ranges(package: &Inventory) -> Vec<CudaRange> {
    let linking = package.binaries.iter().filter(|binary| binary.traits.links_torch);
    let toolkits = linking.filter_map(|binary| binary.traits.toolkit);
    if let Some(torch) = package.distributions.first().filter(|own| own.name == TORCH.module) {
        let required = package.metadata_of(torch).and_then(|own| required_cuda(&own.requirements));
        return Vec::from_iter(required.or(toolkits.max()).map(CudaRange::only));
    }
    // A library that links PyTorch works within its major release. A package with a library for each
    // release, as bitsandbytes has, picks by PyTorch's, and has none for later ones.
    let whole_major = |cuda: CudaVersion| CudaVersion::new(cuda.major, u32::MAX);
    let mut named: Vec<_> = package.binaries.iter().filter_map(named_cuda).collect();
    named.sort();
    let has_choice = named.first() != named.last();
    let own = package.distributions.first();
    let choice = own.and_then(|own| library_choice(&own.name, own.version.as_ref()?));
    let reach = |named: CudaVersion| match choice {
        Some(LibraryChoice::NearestInMajor) => whole_major(named),
        _ => named,
    };
    let lasts =
        named.into_iter().filter(|_| has_choice).map(reach).chain(toolkits.map(whole_major));
    let by_major: BTreeMap<_, _> = lasts.map(|last| (last.major, last)).collect();
    by_major.into_values().map(CudaRange::up_to).collect()
}
