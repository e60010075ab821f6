//! Downloads and scans a package's releases, until the newest that runs is known.

use std::collections::{BTreeMap, BTreeSet};

use cuready_arch::Image;
use cuready_diagnose::find::{self, FailureKind, Goal, ReleaseSearch, ReleaseState};
use cuready_index::{Error, Index, Outcome, Release, Wanted, next_to_scan, series};
use cuready_model::inventory::{Inventory, Problem};

use crate::builds::assumed_inventory;

/// What a release is judged with.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Nothing else, since uv says what it brings.
    WheelAlone,
    /// The frameworks that it requires, or with `--with-deps` all that may hold GPU code.
    WithRequirements,
}

/// A search through the package's releases that has not looked at any.
pub fn new_search<'a>(index: &Index, wanted: &'a Wanted, goal: Goal<'a>) -> ReleaseSearch<'a> {
    let options = index.options();
    ReleaseSearch {
        package: wanted.name(),
        package_with_extras: wanted.name_with_extras(),
        platform: index.platform().to_string(),
        is_for_other_system: options.system.is_some(),
        goal,
        with_dependencies: options.with_dependencies,
        budget: options.budget.unwrap_or(u64::MAX),
        is_over_budget: false,
        releases: Vec::new(),
    }
}

/// Fills in `search.releases`, which will be in the order of `releases`.
pub fn scan(
    search: &mut ReleaseSearch,
    index: &Index,
    wanted: &Wanted,
    releases: &[Release],
    scope: Scope,
    is_exhaustive: bool,
) {
    search.releases = releases.iter().map(not_scanned).collect();
    let goal = search.goal;
    let assumed = |release: &Release| {
        let wheel = release.wheel().filter(|_| scope == Scope::WheelAlone)?;
        assumed_inventory(&goal, wanted.name(), &release.version, wheel, release.index())
    };
    // The table has the last patch of each minor release, and the earlier ones are built for the same GPUs.
    let tabled: Vec<_> = releases.iter().filter(|release| index.is_in_table(release)).collect();
    let is_spoken_for = |Release { version, .. }: &Release| {
        let is_later_patch =
            |last: &&Release| last.version > *version && series(&last.version) == series(version);
        !is_exhaustive && !version.is_local() && tabled.iter().any(is_later_patch)
    };
    let is_usable = |position: &usize| {
        matches!(search.releases[*position].state, ReleaseState::NotScanned)
            && !is_spoken_for(&releases[*position])
    };
    let usable: Vec<_> = (0..releases.len()).filter(is_usable).collect();
    let is_free = |at: &usize| {
        let release = &releases[usable[*at]];
        index.is_in_table(release) || assumed(release).is_some()
    };
    let mut free = (1..usable.len()).filter(is_free);

    let mut outcomes = BTreeMap::new();
    let mut count = usable.len();
    while let Some(costly) = next_to_scan(&outcomes, count, is_exhaustive) {
        // After the newest, the releases that need no download come first.
        let is_open = !outcomes.is_empty() && !outcomes.values().any(|seen| *seen == Outcome::Runs);
        let next = if is_open {
            free.find(|at| !outcomes.contains_key(at)).filter(|at| *at < count).unwrap_or(costly)
        } else {
            costly
        };
        let release = &releases[usable[next]];
        let name = format!("{}=={}", search.package_with_extras, release.version);
        let _span = tracing::debug_span!("release", name).entered();
        let state =
            match assumed(release).map_or_else(|| scan_wheel(index, wanted, release, scope), Ok) {
                Ok(wheel) if scope == Scope::WheelAlone => search.judge(&wheel),
                Ok(wheel) => judge(search, index, wanted, &wheel),
                Err(Error::OverBudget) => {
                    search.is_over_budget = true;
                    return;
                }
                Err(error) => unreadable(&name, &error),
            };
        // Older releases do not have code for newer GPUs.
        if scope == Scope::WheelAlone
            && !is_exhaustive
            && state.judged().is_some_and(|own| own.is_too_old())
        {
            count = next + 1;
            outcomes.retain(|at, _| *at < count);
        }
        outcomes.insert(next, outcome(&state));
        search.releases[usable[next]].state = state;
        if search.is_hopeless() || search.is_over_budget {
            return;
        }
    }
}

fn unreadable(path: &str, error: &Error) -> ReleaseState {
    let (path, message) = (path.to_owned(), error.to_string());
    ReleaseState::Unreadable(Problem { path, package: None, offset: None, message })
}

fn scan_wheel(
    index: &Index,
    wanted: &Wanted,
    release: &Release,
    scope: Scope,
) -> Result<Inventory, Error> {
    match scope {
        _ if index.is_over_budget(release) => Err(Error::OverBudget),
        Scope::WheelAlone => index.scan_wheel(release),
        Scope::WithRequirements => index.scan_release(wanted, release),
    }
}

fn outcome(state: &ReleaseState) -> Outcome<Option<FailureKind>, BTreeSet<Image>> {
    match state.judged() {
        Some(judged) if judged.failure.is_none() => Outcome::Runs,
        Some(judged) => Outcome::Fails(judged.failure, judged.images.clone()),
        None => Outcome::Fails(None, BTreeSet::new()),
    }
}

/// Judges a release as it would be installed. Frameworks are large, so they are fetched only for a
/// wheel that does not fail by itself.
fn judge(
    search: &mut ReleaseSearch,
    index: &Index,
    wanted: &Wanted,
    wheel: &Inventory,
) -> ReleaseState {
    let alone = search.judge(wheel);
    let may_run = outcome(&alone) == Outcome::Runs || index.has_code_elsewhere(wheel, wanted);
    if search.with_dependencies || !may_run {
        return alone;
    }
    match judge_with_frameworks(search, index, wanted, wheel) {
        Ok(state) => state,
        Err(Error::OverBudget) => {
            search.is_over_budget = true;
            alone
        }
        Err(error) => unreadable(&wheel.target, &error),
    }
}

/// If the framework that an installer would take fails, looks for the newest allowed release of it
/// that runs. A wheel that asks for `torch>=2.3` is not at fault for the newest PyTorch's needs.
fn judge_with_frameworks(
    search: &ReleaseSearch,
    index: &Index,
    wanted: &Wanted,
    wheel: &Inventory,
) -> Result<ReleaseState, Error> {
    let by_default = search.judge(&index.with_frameworks(wheel, wanted, None)?);
    let Some(failed) = by_default.judged() else { return Ok(by_default) };
    let Some(framework) = failed.failing_framework.as_deref() else { return Ok(by_default) };

    let releases = index.allowed_releases(wheel, wanted, framework)?;
    let mut outcomes = BTreeMap::from([(0, outcome(&by_default))]);
    let mut newest = None;
    while let Some(next) = next_to_scan(&outcomes, releases.len(), false) {
        let release = &releases[next];
        if index.is_over_budget(release) {
            return newest.ok_or(Error::OverBudget);
        }
        let mut state =
            search.judge(&index.with_frameworks(wheel, wanted, Some((framework, release)))?);
        outcomes.insert(next, outcome(&state));
        // Once one release runs, only newer ones are tried.
        if let ReleaseState::Scanned(judged) = &mut state
            && judged.failure.is_none()
        {
            judged.pin(framework, &release.version.to_string(), failed);
            newest = Some(state);
        }
    }
    Ok(newest.unwrap_or(by_default))
}

/// A release as a search lists it before looking at it.
pub fn not_scanned(release: &Release) -> find::Release {
    let state = match (release.wheel(), release.yanked()) {
        (None, _) => ReleaseState::NoWheel,
        (_, Some(_)) => ReleaseState::Yanked,
        _ => ReleaseState::NotScanned,
    };
    let index_url = release.index().map(str::to_owned);
    find::Release { version: release.version.to_string(), index_url, state }
}
