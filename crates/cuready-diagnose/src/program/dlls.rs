//! Why Windows will not load a file, other than for a missing CUDA library: errors 126, 127 and 1114.

use cuready_catalogue::dlls::{Redistributable, Stray, is_debug_runtime};
use cuready_catalogue::frameworks::Framework;
use cuready_catalogue::libraries::is_cuda_library;
use cuready_finding::{
    Action, Cause, Confidence, Finding, Install, Requirement, Scope, Severity, Subject,
};
use cuready_model::inventory::{LinkedFile, NeededLibrary, Package};
use cuready_model::loader::{DllFolder, Source};
use cuready_model::path::{file_name, folder_of, is_pyd};
use indexmap::IndexMap;

use super::unit::Program;
use super::{Surroundings, remedy};
use crate::search_path::{add_folder_for, remove_folder};
use crate::{grouped, listed};

/// The findings about one file, before it is known how much that file matters.
pub fn of_file(file: &LinkedFile, around: Surroundings) -> Vec<Finding> {
    if around.setup.os.is_linux() {
        return Vec::new();
    }
    let is_missing = |need: &&NeededLibrary| {
        need.lookup.loaded().is_none() && !is_cuda_library(&need.lookup.name)
    };
    let missing = file.needs.iter().filter(is_missing);
    let by_runtime = grouped(missing.map(|need| (Redistributable::of(&need.lookup.name), need)));
    let missing =
        by_runtime.into_iter().map(|(runtime, needs)| not_found(file, &needs, runtime, around));
    let unfit = file
        .needs
        .iter()
        .filter_map(|need| too_old(file, need, around).or_else(|| lacks_export(need, around)));
    let subject = Subject::file(&file.path).within(file.package.as_deref());
    missing.chain(unfit).map(|finding| finding.about(subject.clone())).collect()
}

/// The findings for all of a target's files, each fault once.
pub(super) fn of_program(program: &Program, around: Surroundings) -> Vec<Finding> {
    let linked = program.inventory.linked.iter();
    let packages = grouped(linked.map(|file| (file.package.as_deref(), file)));
    let mut found = Vec::new();
    for (package, files) in &packages {
        let setup = remedy::setup_for(*package, program.inventory, &around.setup);
        let each: Vec<_> = files
            .iter()
            .map(|file| (*file, of_file(file, Surroundings { setup, ..around })))
            .collect();
        let is_asked_about = package.is_none_or(|package| matters(package, program));
        let most_severe = match (stops_most(&each), is_asked_about) {
            (true, true) => Severity::Error,
            (false, false) => continue,
            _ => Severity::Note,
        };
        let aside = (most_severe == Severity::Note && is_asked_about)
            .then_some("the other files load without it");
        let findings = each.into_iter().flat_map(|(_, findings)| findings);
        found.extend(findings.map(|finding| finding.at_worst(most_severe).evidence(aside)));
    }
    found.sort_by_key(|finding| finding.severity);
    let mut distinct = IndexMap::new();
    for finding in found {
        let advice: Vec<_> = finding.fixes.iter().map(|fix| fix.text.clone()).collect();
        distinct.entry((finding.remedy(), advice)).or_insert(finding);
    }
    distinct.into_values().collect()
}

/// Whether the user asked about the package, or it is one that uses the GPU.
fn matters(package: &Package, program: &Program) -> bool {
    let mut binaries = program.inventory.binaries.iter();
    program.is_named(&package.name)
        || !package.is_python()
        || Framework::of_distribution(&package.name).is_some()
        || binaries
            .any(|binary| binary.package.as_deref() == Some(package) && !binary.code.is_empty())
}

/// Whether most of a package's modules have a fault, or without modules most of its files. Healthy
/// packages have optional modules, such as Numba's for TBB, whose DLLs nobody installs.
fn stops_most(files: &[(&LinkedFile, Vec<Finding>)]) -> bool {
    let has_modules = files.iter().any(|(file, _)| is_pyd(&file.path));
    let counted = files.iter().filter(|(file, _)| !has_modules || is_pyd(&file.path));
    // Files whose paths differ only in numbers are builds for different releases, and one is enough.
    let without_numbers = |path: &str| path.replace(|letter: char| letter.is_ascii_digit(), "");
    let builds =
        grouped(counted.map(|(file, found)| (without_numbers(&file.path), !found.is_empty())));
    2 * builds.iter().filter(|(_, fail)| !fail.contains(&false)).count() > builds.len()
}

fn install_runtime(finding: Finding, verb: &str, runtime: &Redistributable) -> Finding {
    let text = format!("{verb} the Microsoft Visual C++ runtime for {}", runtime.years);
    finding.fix(text, format!("winget install {}", runtime.package))
}

fn not_found(
    file: &LinkedFile,
    needs: &[&NeededLibrary],
    runtime: Option<&Redistributable>,
    around: Surroundings,
) -> Finding {
    let names = listed(needs.iter().map(|need| &need.lookup.name));
    let summary = format!("{} needs {names}, which Windows cannot find", file_name(&file.path));
    let users = needs.iter().filter_map(|need| {
        let user = file_name(need.lookup.needed_by.as_ref()?);
        (user != file_name(&file.path)).then_some((user, &need.lookup.name))
    });
    let users = grouped(users)
        .into_iter()
        .map(|(user, names)| format!("{user}, which it loads, imports {}", listed(names)));
    let finding = Finding::new(Cause::LibraryMissing, summary)
        .scope(Scope::Environment)
        // The program that loads a library may have loaded what it needs already.
        .confidence(if file.is_program { Confidence::Proven } else { Confidence::Likely })
        .evidence([format!("in {}", file.path)])
        .evidence(users)
        .evidence(needs.iter().flat_map(|need| need.lookup.flaws()));
    if let Some(runtime) = runtime {
        return install_runtime(finding, "Install", runtime);
    }
    let (name, package) = (&needs[0].lookup.name, file.package.as_deref());
    let stray = Stray::of(name);
    let finding = finding.evidence(stray.map(|stray| stray.meaning));
    let mended = stray.and_then(|stray| stray.mended_in).zip(package).and_then(
        |((own, faulty, next), package)| {
            let rest =
                package.version.as_ref()?.strip_prefix(faulty).filter(|_| package.name == own)?;
            Some((Requirement::exactly(own, format!("{next}{rest}")), rest.strip_prefix('+')))
        },
    );
    match (mended, &needs[0].nearby) {
        (Some((release, label)), _) => {
            let install = Install {
                index: label.map(|label| format!("{}/{label}", cuready_catalogue::frameworks::TORCH_INDEXES)),
                ..Install::new(around.setup.python_installer.for_pypi(), [release])
            };
            finding.action("Install the next release, which does not need it", Action::Install(install), &around.setup)
        }
        (_, Some(copy)) => {
            let finding = finding.evidence([format!("a copy is in {}, which is not searched for this file", folder_of(copy))]);
            add_folder_for(file, finding, folder_of(copy), around.passive)
        }
        _ if is_debug_runtime(name) => finding
            .advice("Use a release build: this is a debug build, which runs only where Visual Studio is installed"),
        _ => finding.advice(format!("Put {names} into {}", folder_of(&file.path))),
    }
}

/// The C++ runtime is older than the compiler that built its user.
fn too_old(file: &LinkedFile, need: &NeededLibrary, around: Surroundings) -> Option<Finding> {
    let (least, found, name) =
        (need.least_version.as_ref()?, need.lookup.loaded()?, &need.lookup.name);
    let summary =
        format!("{} was built for a newer {name} than the one that it gets", file_name(&file.path));
    let is_installed = found.source == Source::Dll(DllFolder::System);
    let finding = Finding::new(
        if is_installed { Cause::LoaderRefusesLibrary } else { Cause::LibraryConflict },
        summary,
    )
    .scope(Scope::Environment)
    .severity(Severity::Warning)
    // A build can opt out of the new mutex, and then runs on the old runtime.
    .confidence(Confidence::Possible)
    .evidence([
        format!(
            "it was built with Visual C++ {least}, and {} is {}",
            found.path,
            found.version.as_ref()?
        ),
        "such a program often crashes at its start, or fails to load with error 1114".to_owned(),
    ]);
    let is_condas =
        around.passive.place.is_conda && found.source == Source::Dll(DllFolder::Program);
    Some(match is_installed {
        true => install_runtime(finding, "Update", Redistributable::of(name)?),
        false if is_condas && !file.is_program => {
            finding.fix("Update conda's copy", "conda update vs2015_runtime")
        }
        false => install_runtime(
            remove_folder(finding, found, around.passive),
            "Then install or update",
            Redistributable::of(name)?,
        ),
    })
}

fn lacks_export(need: &NeededLibrary, around: Surroundings) -> Option<Finding> {
    let (symbol, found) = (need.lacking.first()?, need.lookup.loaded()?);
    let user = file_name(need.lookup.needed_by.as_ref()?);
    let finding = Finding::new(
        Cause::LibraryConflict,
        format!("{user} gets a {} that is too old for it", need.lookup.name),
    )
    .evidence([
        format!("{} wins, through {}", found.path, found.source),
        format!("it lacks {symbol}, which Windows reports as error 127"),
    ]);
    Some(match need.lookup.shadowed.first() {
        Some(next) => remove_folder(
            finding.evidence([format!("it shadows {}", next.path)]),
            found,
            around.passive,
        ),
        None => finding
            .advice(format!("Replace it with the {} that {user} was built for", need.lookup.name)),
    })
}
