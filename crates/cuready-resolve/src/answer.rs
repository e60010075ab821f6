//! Concludes a search: what to beware of in its set, or why there is none and what comes nearest.

use std::collections::BTreeSet;

use cuready_catalogue::frameworks::FRAMEWORKS;
use cuready_catalogue::libraries::Library;
use cuready_diagnose::find::{Conflict, Goal, catalogue_only, needs_toolkit, over_budget};
use cuready_diagnose::listed;
use cuready_finding::{Finding, Fix};
use cuready_index::holders::may_hold_code;
use cuready_model::target::split_name;

use crate::search::Path;
use crate::{Error, Request, Result, Search, Set, Style, Unjudged, builds};

/// The result of a search.
#[derive(Default)]
pub struct Answer {
    /// The newest set that runs.
    pub set: Option<Set>,
    /// What to beware of in that set, or why there is none.
    pub findings: Vec<Finding>,
    /// Whether the search stopped at its budget.
    pub is_over_budget: bool,
}

impl Search<'_> {
    /// Looks for the newest set that meets the goal, on the current rayon pool.
    pub fn find(&mut self, request: &Request, goal: &Goal) -> Result<Answer> {
        let mut answer = Answer { findings: goal.wrong_driver(), ..Answer::default() };
        if !answer.findings.is_empty() {
            return Ok(answer);
        }
        match self.explore(Path::new(request.clone()), goal) {
            Ok(Ok(set)) => (answer.findings, answer.set) = (self.findings(&set, goal), Some(set)),
            Ok(Err(conflict)) => {
                let unreachable: Vec<_> =
                    self.unreachable.values().map(|(_, warning)| warning.clone()).collect();
                let mut finding = conflict.finding(goal);
                finding.fixes = self.nearest(request, &conflict, goal);
                answer.findings = [finding].into_iter().chain(unreachable).collect();
            }
            Err(Error::OverBudget) => {
                answer
                    .findings
                    .push(over_budget(self.index().options().budget.unwrap_or_default()));
                answer.is_over_budget = true;
            }
            Err(error) => return Err(error),
        }
        Ok(answer)
    }

    /// What the search could not look at, or could not make sure of.
    pub(crate) fn doubts(&self, set: &Set, goal: &Goal) -> Vec<Finding> {
        let may_be_newer = |name: &str, release: &Vec<u32>| {
            let framework = FRAMEWORKS.iter().find(|framework| framework.name == name);
            framework.is_some_and(|framework| set.version_of(framework) < *release)
        };
        let unreachable =
            self.unreachable.iter().filter(|(name, (release, _))| may_be_newer(name, release));
        let mut findings: Vec<_> = unreachable.map(|(_, (_, warning))| warning.clone()).collect();
        let with_toolkit = set.path.builds.iter().filter(|(_, build)| build.needs_toolkit);
        findings.extend(with_toolkit.map(|(_, build)| needs_toolkit(build)));

        findings.extend(Unjudged::finding(Unjudged::among(&set.packages)));
        let assumed = set.packages.iter().filter(|own| self.contents.assumed(own, goal).is_some());
        findings.extend(catalogue_only(&assumed.map(|own| &*own.name).collect::<Vec<_>>()));
        findings
    }

    /// What to beware of in a set, and why it is not the one that an installer would take.
    fn findings(&self, set: &Set, goal: &Goal) -> Vec<Finding> {
        let mut findings = set.judged.findings(&set.members, goal);
        findings.extend(self.doubts(set, goal));
        let mut explained = BTreeSet::new();
        // The framework's note goes for its plug-ins and companions too.
        let mut faults: Vec<_> = set.path.faults.iter().collect();
        faults.sort_by_key(|fault| {
            builds::family(&fault.package)
                .is_some_and(|own| own.companions.contains(&&*fault.package))
        });
        for fault in faults {
            let family = builds::family(&fault.package);
            let other_build = set
                .path
                .builds
                .iter()
                .find(|(own, _)| family.is_some_and(|family| family.name == own.name));
            let note = match other_build {
                Some((framework, _)) => set.part_of(framework).map(|part| {
                    let asked = set.requirement(part).name;
                    fault.avoided_by(&format!("{asked} {}", part.version))
                }),
                None => set
                    .package(&fault.package)
                    .map(|own| fault.avoided_with(&own.version.to_string())),
            };
            findings.extend(
                note.filter(|_| explained.insert(family.map_or(&*fault.package, |own| own.name))),
            );
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    /// The sets that run if the user asks for a little less, as fixes.
    fn nearest(&mut self, request: &Request, conflict: &Conflict, goal: &Goal) -> Vec<Fix> {
        if conflict.faults.is_empty() {
            return Vec::new();
        }
        let mut offers = Vec::new();
        let mut tried = vec![request.clone()];
        // Each try frees more packages. The libraries come first, since a frozen list pins those of
        // one build, which rule out every other.
        let is_brought_or_faulty = |name: &str| {
            is_brought(name) || conflict.faults.iter().any(|fault| fault.package == name)
        };
        let is_related = |name: &str| is_brought_or_faulty(name) || may_hold_code(name);
        for is_loosened in
            [&is_brought as &dyn Fn(&str) -> bool, &is_brought_or_faulty, &is_related]
        {
            let (looser, names) = loosened(request, is_loosened);
            if !tried.contains(&looser) && offers.is_empty() {
                let text = match names.is_empty() {
                    true => "Leave NVIDIA's libraries and Triton to the framework".to_owned(),
                    false => format!("Allow other releases of {}", listed(names)),
                };
                offers.extend(self.attempt(&looser, goal).map(|set| (text, set)));
                tried.push(looser);
            }
        }
        if conflict.faults.iter().any(|fault| fault.is_partial) {
            let lenient = Goal { accepts_any_part: true, require: None, ..*goal };
            let text =
                "Accept a set that runs only in part (partial): some of its kernels will fail";
            offers.extend(self.attempt(request, &lenient).map(|set| (text.to_owned(), set)));
        }
        // A program often works without one of its packages, but not without its framework.
        let blamed = conflict.faults.last().map(|fault| &*fault.package);
        if let Some(name) = blamed.filter(|name| {
            offers.is_empty() && builds::family(name).is_none() && request.asks_for(name)
        }) {
            let mut rest = request.clone();
            rest.requirements.retain(|requirement| requirement.name.as_ref() != name);
            let set = (!rest.requirements.is_empty()).then(|| self.attempt(&rest, goal)).flatten();
            let set =
                set.filter(|set| !set.judged.members.is_empty() && set.package(name).is_none());
            offers.extend(set.map(|set| (format!("Do without {name}"), set)));
        }
        for gpus in goal.gpus.each().filter(|_| goal.gpus.gpus.len() > 1) {
            let text = format!("Use a set of its own on {gpus}");
            offers.extend(
                self.attempt(request, &Goal { gpus: &gpus, ..*goal }).map(|set| (text, set)),
            );
        }
        let fix = |(text, set): (String, Set)| {
            let steps = set.install(Style::Packages, self.index(), goal.setup.python_installer);
            Fix::of_steps(text, steps, &goal.setup, None)
        };
        offers.into_iter().map(fix).collect()
    }

    /// The answer is no already, so a failure here only means that there is less to offer.
    fn attempt(&mut self, request: &Request, goal: &Goal) -> Option<Set> {
        self.explore(Path::new(request.clone()), goal).ok()?.ok()
    }
}

/// Whether it is a package that a framework brings, in the version that suits its build.
fn is_brought(name: &str) -> bool {
    Library::of_pypi(name).is_some() || name.starts_with("cuda-") || name == "triton"
}

/// The request without its limits on the versions of some packages, and the names of those that had any.
fn loosened(request: &Request, is_loosened: &dyn Fn(&str) -> bool) -> (Request, BTreeSet<String>) {
    let (mut looser, mut names) = (request.clone(), BTreeSet::new());
    let is_left_out = |name: &str| is_brought(name) && !request.for_gpu.contains(name);
    looser.requirements.retain(|requirement| !is_left_out(requirement.name.as_ref()));
    for requirement in &mut looser.requirements {
        if is_loosened(requirement.name.as_ref()) && requirement.version_or_url.take().is_some() {
            names.insert(requirement.name.to_string());
        }
    }
    let (dropped, kept) = request
        .constraints
        .iter()
        .cloned()
        .partition::<Vec<_>, _>(|line| is_loosened(split_name(line).0));
    names.extend(dropped.iter().map(|line| split_name(line).0.to_owned()));
    looser.constraints = kept;
    (looser, names)
}
