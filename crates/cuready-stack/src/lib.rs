//! Gathers the facts about a Python environment into a [`Stack`], without running any package. It
//! decides nothing. [`jobs`] is the one part that runs packages, for `check --prove` and `fix --apply`.

mod extensions;
mod files;
pub mod jobs;
mod members;
mod opened;
mod overlaps;
mod requirements;
mod system;

use std::path::Path;

use cuready_loader::{Loader, Root};
use cuready_model::inventory::Inventory;
use cuready_model::path::folder_of;
use cuready_model::stack::Stack;
use cuready_scan::Environment;

use crate::files::Files;

/// `targets` are the scans of installed packages, or of the whole environment. `root` is where the
/// system's network interfaces are read.
pub fn gather(
    environment: &Environment,
    targets: &[&Inventory],
    loader: &Loader,
    root: &Root,
) -> Stack {
    let installed = environment.installed();
    let named = targets.iter().flat_map(|target| {
        target.distributions.iter().filter(|package| target.is_for_package(&package.name))
    });
    let site = named.map(|package| Path::new(folder_of(&package.location))).next();
    let python = environment.python_for(site).and_then(system::python);
    let files = Files::new(environment, targets, python.as_ref(), loader);
    let members = members::of(targets, &installed, &files);
    let variables = system::variables(&members);
    Stack {
        unmet: requirements::unmet(&members, targets, &installed, python.as_ref()),
        extensions: extensions::of(&members, &files),
        opened: opened::of(&members, &files),
        overlaps: overlaps::of(&members, &installed),
        missing_tools: system::missing_tools(&members, python.as_ref(), environment.folders()),
        python_path: system::python_path(),
        interfaces: system::interfaces(&variables, root),
        glibc_minor: system::glibc_minor(&files),
        variables,
        members,
        python,
    }
}
