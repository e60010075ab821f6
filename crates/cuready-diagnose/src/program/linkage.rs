//! CUDA libraries that a target needs and will not get, or will get from the wrong place.

use std::collections::{BTreeMap, HashMap};

use cuready_arch::{CudaVersion, Driver, Gpu};
use cuready_catalogue::libraries::{
    LIBCUDA, family, is_cuda_library, is_driver_library, release_of,
};
use cuready_finding::{Cause, Confidence, Finding, Scope, Setup, Severity, Subject};
use cuready_model::host::{Passive, Snapshot, UnsearchedFolder};
use cuready_model::inventory::{LinkedFile, NeededLibrary};
use cuready_model::loader::Candidate;
use cuready_model::path::{file_name, is_pyd};
use indexmap::IndexMap;

use super::unit::{Bundle, Importance, Program, Unit};
use super::{CompatSite, Question, missing, remedy};
use crate::search_path::{MissingLibraries, remove_folder};

type Rule = fn(&LinkedFile, Surroundings) -> Option<Finding>;

/// The rules for one file, with the ids that `--verbose` shows.
const RULES: [(&str, Rule); 4] = [
    ("library-not-found", missing::finding),
    ("stub-on-search-path", stub),
    ("library-shadowed", conflict),
    ("runtime-too-new", runtime_too_new),
];

/// What the rules need to know of the machine.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// Its environment variables, and what kind of system it is.
    pub passive: &'a Passive,
    /// The folders of CUDA libraries that its loader does not search.
    pub unsearched_folders: &'a [UnsearchedFolder],
    /// Its driver.
    pub driver: Option<&'a Driver>,
    /// Its GPUs.
    pub gpus: &'a [Gpu],
    /// Where the fixes will be pasted.
    pub setup: Setup,
    /// How a forward-compatibility package would be installed, if one may be.
    pub(crate) compat: Option<CompatSite<'a>>,
}

impl<'a> Surroundings<'a> {
    pub(crate) fn of(snapshot: &'a Snapshot, question: &Question<'a>) -> Self {
        let Question { driver, gpus, setup, .. } = *question;
        Self {
            passive: &snapshot.passive,
            unsearched_folders: &snapshot.libraries.unsearched_folders,
            driver,
            gpus,
            setup,
            compat: CompatSite::of_host(snapshot, gpus),
        }
    }

    /// Asks whether a target runs here.
    pub(crate) fn question(self) -> Question<'a> {
        let Self { gpus, driver, setup, .. } = self;
        Question { gpus, driver, setup, is_real: true, require: None }
    }

    /// Adds NVIDIA's forward-compatibility package to the findings that ask for a newer driver.
    pub(crate) fn offer_compat(self, findings: &mut [Finding]) {
        self.compat.inspect(|site| site.offer(findings));
    }

    /// Adds the fixes that install libraries here.
    pub(crate) fn supply(self, finding: Finding, libraries: MissingLibraries) -> Finding {
        missing::install(finding, libraries, self)
    }
}

/// On Windows, a file is also listed for its other DLLs.
pub(super) fn needs_cuda(file: &LinkedFile) -> bool {
    file.needs.iter().any(|need| is_cuda_library(file_name(&need.lookup.name)))
}

/// The findings about the CUDA libraries that one file needs.
pub fn of_file(file: &LinkedFile, around: Surroundings) -> Vec<Finding> {
    let apply = |(id, rule): &(&str, Rule)| {
        let finding = rule(file, around)?;
        tracing::debug!(rule = id, file = file.path, "{}", finding.summary);
        Some(finding.about(Subject::file(&file.path).within(file.package.as_deref())))
    };
    RULES.iter().filter_map(apply).collect()
}

/// The findings for all of a target's files. A file's fault is an error only if the target needs that file.
pub(super) fn of_program(program: &Program, around: Surroundings) -> Vec<Finding> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for file in program.inventory.linked.iter().filter(|file| needs_cuda(file)) {
        groups.entry(file.package.as_deref()).or_default().push(file);
    }
    let bundles: BTreeMap<_, _> =
        program.bundles.iter().filter_map(|bundle| Some((bundle.package?, bundle))).collect();
    let is_only_group = groups.len() == 1;
    let mut found = Vec::new();
    for (package, files) in groups {
        let bundle = package.and_then(|package| bundles.get(package));
        let around = Surroundings {
            setup: remedy::setup_for(package, program.inventory, &around.setup),
            ..around
        };
        let findings = |file: &&LinkedFile| of_file(file, around);
        let main =
            bundle.map(|bundle| main_files(bundle, &files)).filter(|files| !files.is_empty());
        // In a package without kernels, nothing shows which files matter most.
        let has_main = main.is_some();
        let is_asked_about =
            is_only_group || package.is_some_and(|package| program.is_named(&package.name));
        let alternatives = main.unwrap_or_else(|| files.iter().map(|file| vec![*file]).collect());
        // Among alternative builds, the program loads the one that works.
        let best = |choice: &Vec<&LinkedFile>| {
            let worst = |found: &Vec<Finding>| found.iter().map(|finding| finding.severity).min();
            let all = choice.iter().map(findings);
            all.max_by_key(|found| worst(found).map_or(u8::MAX, |severity| severity as u8))
                .unwrap_or_default()
        };
        let each: Vec<_> = alternatives.iter().map(best).collect();
        let fails =
            |found: &Vec<Finding>| found.iter().any(|finding| finding.severity == Severity::Error);
        let most_severe = match (has_main, each.iter().all(fails)) {
            (true, _) if fails(&each[0]) => Severity::Error,
            (false, true) if is_asked_about => Severity::Error,
            (false, _) if package.is_some() && !is_asked_about => Severity::Note,
            _ => Severity::Warning,
        };
        found.extend(each.into_iter().flatten().map(|finding| finding.at_worst(most_severe)));
    }
    // Files that want the same fix are one finding.
    found.sort_by_key(|finding| finding.severity);
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    for finding in found {
        groups.entry(finding.remedy()).or_default().push(finding);
    }
    let first = |(_, mut same): (_, Vec<Finding>)| {
        let more = same.len() - 1;
        same.swap_remove(0)
            .evidence((more > 0).then(|| format!("the same goes for {more} more of its files")))
    };
    groups.into_iter().map(first).collect()
}

/// The package's own libraries with kernels, as sets of alternatives, the one with most code first.
fn main_files<'a>(bundle: &Bundle, files: &[&'a LinkedFile]) -> Vec<Vec<&'a LinkedFile>> {
    let is_main = |unit: &Unit| {
        unit.importance == Importance::Own && unit.has_kernels() && !unit.is_specialised
    };
    let mut alternatives: Vec<_> = bundle
        .alternatives
        .iter()
        .filter(|alternatives| alternatives.iter().any(is_main))
        .collect();
    alternatives.sort_by_key(|alternatives| {
        std::cmp::Reverse(alternatives.iter().map(|unit| unit.library.weight()).max())
    });
    let by_path: HashMap<_, _> = files.iter().map(|file| (file.path.as_str(), *file)).collect();
    // On Windows, a DLL that a module loads is judged as a part of that module.
    let loads = |file: &LinkedFile, unit: &Unit| {
        let mut users = file.needs.iter().filter_map(|need| need.lookup.needed_by.as_deref());
        is_pyd(&file.path) && users.any(|user| file_name(user) == unit.name())
    };
    let linked = |unit: &Unit| {
        by_path.get(unit.path).or_else(|| files.iter().find(|file| loads(file, unit))).copied()
    };
    // A library that needs nothing, or one of whose alternatives needs nothing, cannot fail here.
    let linked =
        |choice: &Vec<Unit>| choice.iter().map(linked).collect::<Option<_>>().unwrap_or_default();
    alternatives.into_iter().map(linked).collect()
}

/// The file's own search path leads to the toolkit's stub of libcuda. The host's probe does not use
/// that path, so it would not notice.
fn stub(file: &LinkedFile, around: Surroundings) -> Option<Finding> {
    let need = file.needs.iter().find(|need| need.lookup.name == LIBCUDA)?;
    let found =
        need.lookup.loaded().filter(|library| library.is_stub() && library.source.is_own())?;
    let summary = format!("{} loads the toolkit's stub in place of libcuda", file_name(&file.path));
    let finding = Finding::new(Cause::DriverStub, summary)
        .scope(Scope::Program)
        .evidence([format!("{} is found through {}", found.path, found.source)]);
    Some(remove_folder(finding, found, around.passive))
}

/// The major and minor numbers of a version. Only a change in these adds symbols to a library.
fn feature_level(version: &Option<String>) -> Option<CudaVersion> {
    CudaVersion::parse(version.as_deref()?)
}

fn conflict(file: &LinkedFile, around: Surroundings) -> Option<Finding> {
    let finding = |need: &NeededLibrary| {
        let (winner, own) = (need.lookup.loaded()?, need.lookup.displaced()?);
        let levels = feature_level(&winner.version).zip(feature_level(&own.version));
        let (severity, confidence) = match levels {
            _ if is_driver_library(&need.lookup.name) => return None,
            _ if !need.lacking.is_empty() => (Severity::Error, Confidence::Proven),
            Some((winner, own)) if winner == own => return None,
            Some((winner, own)) if winner < own => (Severity::Warning, Confidence::Possible),
            _ => (Severity::Note, Confidence::Possible),
        };
        let name = &need.lookup.name;
        let user = file_name(need.lookup.needed_by.as_deref().unwrap_or(&file.path));
        let described = |library: &Candidate| match &library.version {
            Some(version) => format!("{} (version {version})", library.path),
            None => library.path.clone(),
        };
        let lacking =
            need.lacking.first().map(|symbol| format!("it lacks {symbol}, which {user} needs"));
        let finding = Finding::new(
            Cause::LibraryConflict,
            format!("{user} loads a different {name} from the one that it came with"),
        )
        .severity(severity)
        .confidence(confidence)
        .evidence([format!("{} wins, through {}", described(winner), winner.source)])
        .evidence(lacking)
        .evidence([format!("it shadows {}", described(own))]);
        Some(remove_folder(finding, winner, around.passive))
    };
    file.needs.iter().filter_map(finding).min_by_key(|finding| finding.severity)
}

fn runtime_too_new(file: &LinkedFile, around: Surroundings) -> Option<Finding> {
    let driver = around.driver?;
    let need = file.needs.iter().find(|need| family(&need.lookup.name) == Some("cudart"))?;
    let needed = release_of(&need.lookup.name)?.runtime_branch();
    let summary = format!("{} needs {}", file_name(&file.path), needed.or_newer());
    let finding = Finding::new(Cause::DriverTooOld, summary)
        .evidence([format!("it loads {}", need.lookup.name), format!("this is {driver}")]);
    let finding =
        remedy::older_build(remedy::update_driver(finding, needed, None), driver.branch());
    (driver.branch() < needed).then_some(finding)
}
