//! Whether one file will get the CUDA libraries that it needs.

use cuready_finding::{Finding, Setup};
use cuready_model::host::{Passive, UnsearchedFolder};
use cuready_model::inventory::LinkedFile;

use crate::program::{Surroundings, dlls, of_file};

/// Why a program will not get its libraries. `read_host` returns the host's passive facts, and its
/// folders of CUDA libraries that the loader does not search. It is called only for a program.
///
/// A library gets no findings, because the program that loads it may load its dependencies first.
pub fn findings(
    file: &LinkedFile,
    read_host: impl FnOnce() -> (Passive, Vec<UnsearchedFolder>),
) -> Vec<Finding> {
    if !file.is_program {
        tracing::debug!(
            file = file.path,
            "this is a library, so missing dependencies are not reported"
        );
        return Vec::new();
    }
    let (passive, unsearched_folders) = &read_host();
    let setup = Setup::of(&passive.place);
    let around =
        Surroundings { passive, unsearched_folders, driver: None, gpus: &[], setup, compat: None };
    [dlls::of_file(file, around), of_file(file, around)].concat()
}
