//! CUDA libraries that a package opens by name, and will not find.

use cuready_catalogue::stack::opened::PLUG_INS;
use cuready_finding::{Cause, Confidence, Finding, Severity, Subject};
use cuready_model::inventory::NeededLibrary;
use cuready_model::path::{file_name, folder_of};
use cuready_model::stack::{Demand, OpenedLibraries};

use super::Context;
use crate::listed;
use crate::program::Surroundings;
use crate::search_path::{MissingLibraries, search_also};

pub fn findings(context: &Context) -> Vec<Finding> {
    context.stack.opened.iter().filter_map(|opened| finding(context, opened)).collect()
}

fn finding(context: &Context, opened: &OpenedLibraries) -> Option<Finding> {
    let package = opened.file.package.as_deref()?;
    let is_missing = |need: &&NeededLibrary| {
        need.lookup.loaded().is_none() && !(opened.searches_packages && need.nearby.is_some())
    };
    let missing: Vec<_> = opened.file.needs.iter().filter(is_missing).collect();
    let names = listed(missing.iter().map(|need| &need.lookup.name));
    let (unseen, absent): (Vec<_>, Vec<_>) =
        missing.into_iter().partition(|need| need.nearby.is_some());
    let mut folders: Vec<_> =
        unseen.iter().flat_map(|need| &need.nearby).map(|copy| folder_of(copy)).collect();
    folders.sort_unstable();
    folders.dedup();
    if folders.is_empty() && absent.is_empty() {
        return None;
    }

    let (severity, confidence, when) = match opened.demand {
        Demand::Always if absent.is_empty() => (
            context.failure_severity(package),
            Confidence::Likely,
            "every use of the GPU fails, unless the program loads that library first",
        ),
        Demand::Always => {
            (context.failure_severity(package), Confidence::Likely, "every use of the GPU fails")
        }
        Demand::UnlessPreloaded => (
            Severity::Warning,
            Confidence::Possible,
            "it falls back to the CPU, unless the program loads CUDA's libraries first",
        ),
        Demand::Sometimes => (Severity::Warning, Confidence::Likely, "only some operations fail"),
    };
    let them = if unseen.len() + absent.len() == 1 { "it" } else { "them" };
    let summary = format!("{package} opens {names} as it runs, and will not find {them}");
    let mut finding = Finding::new(Cause::LibraryMissing, summary)
        .about(Subject { package: Some(package.name.clone()), ..Subject::file(&opened.file.path) })
        .severity(severity)
        .confidence(confidence)
        .evidence([when])
        .evidence(
            folders.iter().map(|folder| format!("a copy is in {folder}, where it does not look")),
        );
    let setup = context.setup(package);
    let names: Vec<_> = absent.iter().map(|need| need.lookup.name.as_str()).collect();
    let unsearched = context.around.unsearched_folders.iter();
    let mut unsearched = unsearched.filter(|folder| names.iter().all(|name| folder.offers(name)));
    if let Some(found) = unsearched.next().filter(|_| !names.is_empty()) {
        finding =
            finding.evidence([format!("a copy is in {}, where it does not look", found.folder)]);
        folders.push(&found.folder);
    } else if !names.is_empty() {
        let site = context.stack.python.as_ref().and_then(|python| python.site.as_deref());
        let wanted = MissingLibraries {
            names: &names,
            cuda_major: opened.cuda_major,
            site: site.or(Some(folder_of(&package.location))),
            searches_packages: Some(opened.searches_packages),
            is_for_module: false,
        };
        finding = Surroundings { setup, ..context.around }.supply(finding, wanted);
    }
    if !folders.is_empty() {
        let action = search_also(&folders, None, &setup);
        finding = finding.action("Put the installed copy on the loader's path", action, &setup);
    }
    let plug_in = PLUG_INS.iter().find(|(name, _)| *name == file_name(&opened.file.path));
    Some(match plug_in {
        Some((_, call)) => finding.advice(format!("Or call {call} at the start of the program")),
        None => finding,
    })
}
