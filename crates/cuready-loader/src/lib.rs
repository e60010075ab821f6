//! Predicts what the dynamic loader would do, without executing anything: which file it picks for
//! each library, why, and which other files that one shadows. The loader is glibc's, or on Windows
//! that system's own.

mod cache;
mod dll_search;
mod elf;
mod inspect;
mod link_map;
mod pe;
mod process;
mod root;
mod search;
mod symbols;
mod version;

pub use link_map::{LinkMap, Scope};
pub use pe::{driver_version_of_dll, file_version};
pub use process::{Mapped, Mapping, Process, mappings};
pub use root::Root;
pub use search::Loader;
pub use symbols::{Import, SymbolTable};

/// The executable that a shell would run for this name.
pub fn on_path(name: &str) -> Option<String> {
    cuready_os::programs::on_path(name).map(cuready_model::path::path_text)
}
