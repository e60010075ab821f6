//! One package on one GPU. The answer also lists the package's releases, and does not depend on uv.

use cuready_catalogue::frameworks::Framework;
use cuready_diagnose::find::{ReleaseState, not_resolved};
use cuready_finding::Severity;
use cuready_index::{Index, Release, Wanted};
use cuready_resolve::releases::{self, Scope};
use cuready_resolve::{Answer, Error as ResolveError, Search};

use super::{Found, Question, with_progress};
use crate::error::{Error, INSTALL_UV, Result};
use crate::report::{self, Package, Report};

pub fn find(question: &Question, wanted: &Wanted) -> Result<Found> {
    let index_error = |source| Error::Index { package: wanted.name().to_owned(), source };
    let index = Index::new(question.options.clone()).map_err(index_error)?;
    let goal = question.goal(&index);
    let mut search = question.search(&index);
    let listed = match index.releases(wanted) {
        _ if !goal.wrong_driver().is_empty() => {
            return by_releases(question, wanted, &index, &[], None);
        }
        Err(_) if search.is_ok() && index.needs_installer(wanted.name()) => Vec::new(),
        listed => listed.map_err(index_error)?,
    };
    // A framework without a wheel may have a build under another name.
    let has_no_wheel = !listed.is_empty() && listed.iter().all(|release| release.wheel().is_none());
    if has_no_wheel
        && Framework::of_distribution(wanted.name()).is_none_or(|own| !own.is_foundation())
    {
        return by_releases(question, wanted, &index, &listed, None);
    }

    let answer = match &mut search {
        Ok(search) => with_progress(&index, || search.find(&question.request(), &goal)),
        Err(_) => Err(ResolveError::NoUv),
    };
    let needs_set = question.args.output.is_some() || listed.is_empty();
    let has_code =
        |answer: &Answer| answer.set.as_ref().is_none_or(|set| !set.judged.members.is_empty());
    match (answer, &search) {
        (Ok(answer), Ok(search)) if needs_set || (has_code(&answer) && !answer.is_over_budget) => {
            Ok(with_listing(question, wanted, &index, &listed, answer, search))
        }
        (Err(error), _) if needs_set => Err(error.into()),
        (unusable, _) => by_releases(question, wanted, &index, &listed, unusable.err()),
    }
}

/// uv's answer, with what the search has learnt of the package's releases.
fn with_listing(
    question: &Question,
    wanted: &Wanted,
    index: &Index,
    listed: &[Release],
    answer: Answer,
    search: &Search,
) -> Found {
    let mut listing = releases::new_search(index, wanted, question.goal(index));
    let chosen = answer.set.as_ref().and_then(|set| Some((set, set.first_asked()?)));
    let own =
        chosen.filter(|(_, own)| own.name == wanted.name()).and_then(|(_, own)| own.release());
    // A build from another index is not among those that were listed.
    let mut all: Vec<_> = listed.iter().chain(own).collect();
    all.sort_by(|a, b| b.version.cmp(&a.version));
    all.dedup_by_key(|release| &release.version);
    for release in all {
        let mut release = releases::not_scanned(release);
        let known = search.releases.get(&(wanted.name().to_owned(), release.version.clone()));
        release.state = known.cloned().unwrap_or(release.state);
        listing.releases.push(release);
    }
    let chosen = chosen.map(|(set, own)| {
        let verdict = set.judged.members.get(&own.name).map(|judged| judged.verdict);
        let verdict = verdict.or(set.judged.verdicts.values().copied().max());
        (
            own.version.to_string(),
            own.release().and_then(Release::wheel).unwrap_or_default().to_owned(),
            verdict,
        )
    });
    let is_complete = !answer.is_over_budget
        && !listing
            .releases
            .iter()
            .any(|release| matches!(release.state, ReleaseState::Unreadable(_)));
    let mut found = question.found(answer, search, index);
    let install = found.report.install.clone().flatten().unwrap_or_default();
    let release = chosen.and_then(|(version, wheel, verdict)| {
        Some(report::Release { version, wheel, install, verdict: verdict? })
    });
    found.report = found
        .report
        .with_search(report::Search::of(&listing, is_complete, index.downloaded()), release);
    found
}

/// Searches the package's releases without a resolver. `why` is what kept uv from answering.
fn by_releases(
    question: &Question,
    wanted: &Wanted,
    index: &Index,
    listed: &[Release],
    why: Option<ResolveError>,
) -> Result<Found> {
    let mut search = releases::new_search(index, wanted, question.goal(index));
    let is_exhaustive = question.args.exhaustive;
    with_progress(index, || {
        releases::scan(&mut search, index, wanted, listed, Scope::WithRequirements, is_exhaustive)
    });

    let answer = search.answer();
    let mut findings = answer.findings;
    let chosen = answer.release.as_ref().map(|chosen| (chosen, &listed[chosen.position]));
    // Most packages need nothing of uv, so its absence is worth a word only where it could change the answer.
    let brings_others = chosen.is_some_and(|(_, release)| {
        index.scan_wheel(release).is_ok_and(|wheel| !wheel.wheel_requirements().is_empty())
    });
    findings.extend(why.filter(|_| brings_others).and_then(|why| match why {
        ResolveError::NoUv => {
            Some(not_resolved(&format!("that takes uv; {INSTALL_UV}"), Severity::Note))
        }
        ResolveError::NoPython => None,
        why => Some(not_resolved(&why.to_string(), Severity::Warning)),
    }));
    let release = chosen.map(|(chosen, release)| report::release_of(chosen, release));
    let report = Report::of_findings(findings);
    let report = match chosen {
        Some((chosen, _)) => {
            let judged = search.releases[chosen.position].state.judged();
            let verdicts = judged.map(|judged| judged.verdicts.clone()).unwrap_or_default();
            report.with_set(
                Package::all_in(&chosen.install),
                &verdicts,
                chosen.install.command.clone(),
            )
        }
        None => report.without_set(),
    };
    let summary = report::Search::of(&search, answer.is_complete, index.downloaded());
    Ok(Found {
        report: report.with_search(summary, release),
        platform: search.platform,
        pins: None,
        problems: answer.problems,
    })
}
