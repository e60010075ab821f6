//! Gathers the facts about the packages that a failed Python program was using.

use std::collections::BTreeSet;
use std::path::Path;

use cuready_loader::{Loader, Root, on_path};
use cuready_model::inventory::Inventory;
use cuready_model::path::path_text;
use cuready_model::stack::Stack;
use cuready_scan::{Environment, Progress};

use crate::{Installation, workers};

/// The packages whose files `text` names and those of the modules in `also`, or `None` if none of them
/// uses the GPU. `program` is the command's first word.
pub fn packages(
    program: &str,
    text: &str,
    also: &[&str],
    root: &Root,
    installation: &Installation,
) -> Option<(Inventory, Stack)> {
    let path = if program.contains(std::path::is_separator) {
        Some(program.to_owned())
    } else {
        on_path(program)
    };
    let python = path.and_then(|path| Environment::at(Path::new(&path)).ok());
    let python = python.unwrap_or_else(|| installation.python());
    let text = if cfg!(windows) { &text.replace('\\', "/") } else { text };
    let mut modules: BTreeSet<_> = also.iter().map(|module| (*module).to_owned()).collect();
    for folder in python.folders() {
        let start = format!("{}/", path_text(folder));
        let rests = text.split(&start).skip(1);
        modules.extend(rests.filter_map(|rest| rest.split(['/', '.']).next()).map(str::to_owned));
    }
    let modules = Some(Vec::from_iter(modules)).filter(|modules| !modules.is_empty())?;
    let scan = || python.scan_modules(program, &modules, &Progress::default());
    let (mut inventory, loader) = (workers::in_pool(workers::SCANNERS, scan), Loader::here());
    cuready_scan::find_linked(&mut inventory, &loader, &python.consulted());
    let stack = cuready_stack::gather(&python, &[&inventory], &loader, root);
    (!stack.members.is_empty()).then_some((inventory, stack))
}
