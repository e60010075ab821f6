//! The search for a set that runs: resolve, judge, rule out what fails, and resolve again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cuready_catalogue::frameworks::{Build, Framework, TORCH};
use cuready_catalogue::releases::release_numbers;
use cuready_diagnose::find::{
    Conflict, Fault, Goal, JudgedSet, Member, Need, OldestTried, ReleaseState, unreachable_index,
};
use cuready_finding::{Cause, Finding};
use cuready_index::holders::is_nvidias;
use cuready_index::{Index, Release, Wanted, redacted};
use cuready_model::inventory::Problem;
use cuready_model::target::{normalised_name, split_name};
use pep508_rs::pep440_rs::Version;
use rayon::prelude::*;

use crate::builds::{self, Swap};
use crate::members::{Contents, Depth};
use crate::releases::{self, Scope};
use crate::{Error, Package, Request, Resolver, Result};

/// How often a resolver is asked on one path before the search gives up.
pub(crate) const MAX_ROUNDS: usize = 24;

/// A search, with all that it has learnt so far.
pub struct Search<'a> {
    pub(crate) resolver: Resolver<'a>,
    pub(crate) contents: Contents<'a>,
    /// Whether no release is taken to fail because its neighbours do.
    is_exhaustive: bool,
    /// What is known of each release that was looked at, by its package's name and its version.
    pub releases: BTreeMap<(String, String), ReleaseState>,
    /// For each framework whose makers' index did not answer: the release that it has, and a warning.
    pub(crate) unreachable: BTreeMap<&'static str, (Vec<u32>, Finding)>,
}

/// A set of packages that runs.
pub struct Set {
    /// Its packages, by name.
    pub packages: Vec<Package>,
    /// The same, as they were judged.
    pub members: Vec<Member>,
    /// The judgement.
    pub judged: JudgedSet,
    /// How it was reached.
    pub(crate) path: Path,
}

/// The choices that have led to a set.
#[derive(Clone, Default)]
pub(crate) struct Path {
    pub request: Request,
    /// What was wrong with the sets before it, in order.
    pub faults: Vec<Fault>,
    /// The makers' other builds that it has taken.
    pub builds: Vec<(&'static Framework, &'static Build)>,
    /// The frameworks whose builds have been compared already.
    compared: BTreeSet<&'static str>,
    /// The optional packages for which a better release has been looked for already.
    tried: BTreeSet<String>,
    holders: Vec<String>,
    oldest_tried: Option<OldestTried>,
    /// The last set that uv gave.
    previous: Vec<Package>,
    rounds: usize,
}

pub(crate) type Outcome = std::result::Result<Set, Conflict>;

impl Set {
    /// The package of this name.
    pub fn package(&self, name: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.name == name)
    }

    /// The first package that the user asked for, or the build that has taken its place.
    pub fn first_asked(&self) -> Option<&Package> {
        self.package(self.path.request.requirements.first()?.name.as_ref())
    }

    /// The package that the framework is asked for by, or else any part of it.
    pub fn part_of(&self, framework: &Framework) -> Option<&Package> {
        let parts = self.packages.iter().filter(|part| framework.has_distribution(&part.name));
        parts.min_by_key(|part| !self.path.request.asks_for(&part.name))
    }

    pub(crate) fn version_of(&self, framework: &Framework) -> Vec<u32> {
        self.part_of(framework).map(numbers).unwrap_or_default()
    }

    /// The newer of two sets has the greater key. What the user asks for counts before its framework.
    fn newness(&self, framework: &Framework) -> Vec<Vec<u32>> {
        let asked = self.path.request.requirements.iter().map(|own| own.name.as_ref());
        let others =
            asked.filter(|name| builds::family(name).is_none() && !name.starts_with("nvidia-"));
        let versions = others.filter_map(|name| self.package(name)).map(numbers);
        versions.chain([self.version_of(framework)]).collect()
    }

    /// Whether it runs only because uv has gone back to releases from before their GPU code.
    fn has_lost_its_code(&self) -> bool {
        let is_bare = |fault: &Fault| {
            let is_scanned = |own: &Member| own.name == fault.package && own.inventory.is_some();
            matches!(fault.need, Need::OtherCode | Need::NewerCode | Need::Cuda(_))
                && self.members.iter().any(is_scanned)
                && !self.judged.members.contains_key(&fault.package)
        };
        // NVIDIA's libraries are judged by their versions, so no code is seen in them.
        let mut faults = self.path.faults.iter().filter(|fault| !is_nvidias(&fault.package));
        faults.any(|fault| self.judged.members.is_empty() || is_bare(fault))
    }

    /// The requirements that limit the versions of a package, each as a sentence.
    fn holders(&self, name: &str) -> Vec<String> {
        let allowed = self.path.request.allowed(name);
        let mut holders =
            Vec::from_iter((!allowed.is_empty()).then(|| format!("you require {name}{allowed}")));
        // A package that is free to change is no part of the conflict if one of the user's limits is, or
        // if it has a release for each release of its framework.
        let is_free = |member: &&Member| {
            (!allowed.is_empty() || TORCH.companions.contains(&&*member.name))
                && self.path.request.allowed(&member.name).is_empty()
        };
        for member in self.members.iter().filter(|member| !is_free(member)) {
            let lines = member.requirements().filter(|line| {
                let (other, rest) = split_name(line);
                normalised_name(other) == name && !rest.trim().is_empty() && !rest.contains("extra")
            });
            let lines = lines.map(|line| line.split(';').next().unwrap_or_default().trim());
            holders.extend(
                lines.map(|line| format!("{} {} requires {line}", member.name, member.version)),
            );
        }
        holders
    }
}

fn numbers(package: &Package) -> Vec<u32> {
    release_numbers(&package.version.to_string())
}

impl Path {
    pub fn new(request: Request) -> Self {
        Self { request, ..Self::default() }
    }

    fn conflict(self, resolver: Option<String>) -> Conflict {
        let has_given_up = self.rounds >= MAX_ROUNDS;
        Conflict {
            faults: self.faults,
            holders: self.holders,
            oldest_tried: self.oldest_tried,
            resolver,
            has_given_up,
        }
    }
}

impl<'a> Search<'a> {
    /// With `is_exhaustive`, no release is taken to fail because its neighbours do.
    pub fn new(resolver: Resolver<'a>, is_exhaustive: bool) -> Self {
        let (contents, (releases, unreachable)) =
            (Contents::new(resolver.index), Default::default());
        Self { resolver, contents, is_exhaustive, releases, unreachable }
    }

    pub(crate) fn index(&self) -> &'a Index {
        self.resolver.index
    }

    /// The releases that could not be read, and so may have been a better answer.
    pub fn problems(&self) -> Vec<Problem> {
        self.releases.values().filter_map(ReleaseState::problem).cloned().collect()
    }

    /// The newest set that runs and keeps to the choices made so far.
    pub(crate) fn explore(&mut self, mut path: Path, goal: &Goal) -> Result<Outcome> {
        while path.rounds < MAX_ROUNDS {
            path.rounds += 1;
            let packages = match self.resolver.resolve(&path.request, &path.previous) {
                Err(Error::NoSolution(words)) => return Ok(Err(path.conflict(Some(words)))),
                packages => packages?,
            };
            path.previous.clone_from(&packages);
            let set = self.judge(packages, path, goal)?;
            let mut faults = set.judged.faults.clone();
            faults.retain(|fault| fault.is_fatal);
            if faults.is_empty() {
                return match set.has_lost_its_code() {
                    true => Ok(Err(set.path.conflict(None))),
                    false => self.improve(set, goal).map(Ok),
                };
            }
            // A package that was only kept at its old version moves before the framework does.
            let kept = faults.iter().filter_map(|fault| fault.other.as_ref());
            let kept: Vec<_> =
                kept.filter(|name| set.path.request.preferred.contains_key(*name)).collect();
            if !kept.is_empty() {
                path = set.path;
                path.request.preferred.retain(|name, _| !kept.contains(&name));
                continue;
            }
            // Another release of a package may well bring another framework, so that comes first.
            if faults.iter().any(|fault| builds::family(&fault.package).is_none()) {
                faults.retain(|fault| builds::family(&fault.package).is_none());
            }
            // The last fault is the one that a conflict is blamed on.
            faults.sort_by_key(|fault| Framework::of_distribution(&fault.package).is_some());
            let blamed = &faults[faults.len() - 1];
            path = Path { holders: set.holders(&blamed.package), ..set.path };
            path.faults.extend(faults.iter().cloned());
            if let Some(framework) = builds::family(&blamed.package)
                && path.compared.insert(framework.name)
            {
                return self.compare_builds(path, framework, &faults, goal);
            }
            self.rule_out(&mut path, &faults, goal)?;
        }
        Ok(Err(path.conflict(None)))
    }

    fn judge(&mut self, packages: Vec<Package>, path: Path, goal: &Goal) -> Result<Set> {
        let scans_libraries = self.index().options().with_dependencies;
        let mut deeper =
            [Depth::Optional].into_iter().chain(scans_libraries.then_some(Depth::Libraries));
        let mut depth = Depth::Essential;
        loop {
            let members = self.contents.members(&packages, &path.request, Some(goal), depth)?;
            let judged = goal.judge_set(&members);
            for member in &members {
                if let Some(own) =
                    judged.members.get(&member.name).or(judged.without_code.get(&member.name))
                {
                    let release = (member.name.clone(), member.version.clone());
                    self.releases.insert(release, ReleaseState::Scanned(own.clone()));
                }
            }
            match deeper.next().filter(|_| !judged.faults.iter().any(|fault| fault.is_fatal)) {
                Some(next) => depth = next,
                None => return Ok(Set { packages, members, judged, path }),
            }
        }
    }

    /// Looks for a set in which the optional packages run too. The essential ones give way to a package
    /// only if it used to run here. One that never has, such as FlashAttention on a T4, is done without.
    fn improve(&mut self, set: Set, goal: &Goal) -> Result<Set> {
        match self.without_lesser_faults(&set, goal) {
            Ok(Some(better)) => Ok(better),
            Ok(None) | Err(Error::OverBudget) => Ok(set),
            Err(error) => Err(error),
        }
    }

    fn without_lesser_faults(&mut self, set: &Set, goal: &Goal) -> Result<Option<Set>> {
        let mut path = set.path.clone();
        for fault in &set.judged.faults {
            // The catalogue's limits on GPUs hold for all of a package's releases.
            if fault.finding.cause == Cause::GpuLacksFeature
                || !path.tried.insert(fault.package.clone())
            {
                continue;
            }
            let mut narrower = path.clone();
            if self.rule_out_one(&mut narrower, fault, goal)? {
                narrower.faults.push(fault.clone());
                path = narrower;
            }
        }
        if path.request == set.path.request {
            return Ok(None);
        }
        let mut frozen = path.clone();
        for member in set.members.iter().filter(|member| member.is_essential) {
            frozen.request.limit(&member.name, &format!("=={}", member.version));
        }
        for path in [frozen, path] {
            if let Ok(better) = self.explore(path, goal)?
                && better.judged.faults.len() < set.judged.faults.len()
            {
                return Ok(Some(better));
            }
        }
        Ok(None)
    }

    /// Tries the framework's other builds, and other releases of the same build. The newest set wins.
    fn compare_builds(
        &mut self,
        path: Path,
        framework: &'static Framework,
        faults: &[Fault],
        goal: &Goal,
    ) -> Result<Outcome> {
        let blamed = &faults[faults.len() - 1];
        let builds = goal.with(&blamed.need).builds_of(framework);
        let swaps =
            builds.into_iter().filter_map(|build| Swap::new(&path.request, framework, build));
        let is_only_index = self.index().options().index_url.is_some();
        let swaps = swaps.filter(|swap| !(is_only_index && swap.build.index().is_some()));
        // Each choice has the newest release that it can lead to. `None` stays with the same build.
        let is_open_above = blamed.need == Need::NewerCode;
        let own = if is_open_above { vec![u32::MAX, 1] } else { release_numbers(&blamed.version) };
        let mut choices: Vec<_> = swaps.map(|swap| (swap.newest(), Some(swap))).collect();
        // A package for the CPU has no release with CUDA, unless it is the name of a build too.
        let lacks_cuda = blamed.need == Need::CudaBuild;
        let has_cuda_releases =
            |build: &Build| build.distribution() == blamed.package && framework.core.is_none();
        if !lacks_cuda || framework.builds.iter().any(has_cuda_releases) {
            choices.push((own, None));
        }
        let is_last_resort =
            |swap: &Option<Swap>| swap.as_ref().map_or(lacks_cuda, |swap| swap.build.needs_toolkit);
        choices.sort_by_key(|(newest, swap)| (is_last_resort(swap), Reverse(newest.clone())));

        let (mut best, mut conflict, mut seen) =
            (None::<Set>, path.clone().conflict(None), Vec::new());
        for (newest, swap) in choices {
            let reached = best.as_ref().map(|best| best.version_of(framework));
            if reached.as_ref().is_some_and(|reached| *reached >= newest || is_last_resort(&swap)) {
                continue;
            }
            let mut path = path.clone();
            let is_same_build = swap.is_none();
            match swap {
                None => self.rule_out(&mut path, faults, goal)?,
                Some(swap)
                    if seen.contains(&swap.request) || !self.offers(&swap, framework, reached) =>
                {
                    continue;
                }
                Some(Swap { build, request, .. }) => {
                    seen.push(request.clone());
                    path.builds.push((framework, build));
                    path.request = request;
                }
            }
            match self.explore(path, goal)? {
                Ok(set)
                    if best
                        .as_ref()
                        .is_none_or(|best| set.newness(framework) > best.newness(framework)) =>
                {
                    best = Some(set)
                }
                Err(own) if is_same_build => conflict = own,
                _ => {}
            }
        }
        Ok(best.ok_or(conflict))
    }

    /// Whether the build has a release for this platform that is allowed, and newer than `reached`.
    fn offers(
        &mut self,
        swap: &Swap,
        framework: &'static Framework,
        reached: Option<Vec<u32>>,
    ) -> bool {
        let Swap { build, wanted, .. } = swap;
        let releases = match builds::index_of(build) {
            None => self.index().releases(wanted).unwrap_or_default(),
            // The indexes of one framework are on one server.
            Some(_) if self.unreachable.contains_key(framework.name) => return false,
            Some(index) => self.index().releases_on(&index, wanted).unwrap_or_else(|why| {
                let pinned =
                    wanted.versions().iter().find(|own| own.to_string().starts_with("==")).cloned();
                let release =
                    pinned.map_or(build.releases.1.to_owned(), |own| own.version().to_string());
                let release = build.version_of(&release);
                let finding =
                    unreachable_index(wanted.name(), &release, &redacted(&index), &why.to_string());
                self.unreachable.insert(framework.name, (release_numbers(&release), finding));
                Vec::new()
            }),
        };
        let newest = releases.iter().find(|release| release.wheel().is_some());
        newest.map(|release| release_numbers(&release.version.to_string())) > reached
    }

    /// Keeps uv from choosing the faulty releases again, or others that are known to fail.
    fn rule_out(&mut self, path: &mut Path, faults: &[Fault], goal: &Goal) -> Result<()> {
        let index = self.index();
        let is_searched = |fault: &&Fault| {
            !matches!(fault.need, Need::Below(_) | Need::NewerCode)
                && !path.request.indexes.contains_key(&fault.package)
        };
        // The pages are kept, so this fetches at once what would be fetched one by one.
        faults.par_iter().filter(is_searched).for_each(|fault| {
            drop(Wanted::parse(&fault.package).and_then(|own| index.releases(&own)))
        });
        faults.iter().try_for_each(|fault| self.rule_out_one(path, fault, goal).map(drop))
    }

    /// The same for one fault. Returns false if no older release of its package runs.
    fn rule_out_one(&mut self, path: &mut Path, fault: &Fault, goal: &Goal) -> Result<bool> {
        let Fault { package, version, need, .. } = fault;
        let Ok(version) = version.parse::<Version>() else { return Ok(false) };
        let limit = match need {
            Need::Below(first) => Some(format!("<{first}")),
            Need::NewerCode if !self.is_exhaustive => None,
            _ => self.failing_from(package, &version, path, goal.with(need))?,
        };
        let has_older = limit.is_some();
        path.request.limit(package, &limit.unwrap_or(format!(">{}", version.without_local())));
        Ok(has_older)
    }

    /// The limit that rules out a failing release, and the older ones down to the first that runs.
    /// `None` if none does.
    fn failing_from(
        &mut self,
        name: &str,
        failing: &Version,
        path: &mut Path,
        goal: Goal,
    ) -> Result<Option<String>> {
        let (index, allowed) = (self.index(), path.request.allowed(name));
        let listed = Wanted::parse(name).and_then(|wanted| {
            let releases = match path.request.indexes.get(name) {
                Some(address) => index.releases_on(address, &wanted)?,
                None => index.releases(&wanted)?,
            };
            Ok((wanted, releases))
        });
        // Where only uv can follow the settings, it is asked about one release after another.
        let Ok((wanted, mut older)) = listed else { return Ok(Some(format!("!={failing}"))) };
        // If the table has the failing release, that speaks for its earlier patches.
        let is_older = |release: &Release| {
            release.version < *failing
                || (release.version == *failing && index.is_in_table(release))
        };
        older.retain(|release| is_older(release) && allowed.contains(&release.version));

        let mut search = releases::new_search(index, &wanted, goal);
        releases::scan(&mut search, index, &wanted, &older, Scope::WheelAlone, self.is_exhaustive);
        if search.is_over_budget {
            return Err(Error::OverBudget);
        }
        let mut limits = vec![format!("!={failing}")];
        let mut last = None;
        for release in search.releases {
            last = release
                .state
                .judged()
                .map(|judged| (release.version.clone(), judged.clone()))
                .or(last);
            if release.state.judged().is_some_and(|judged| judged.failure.is_none()) {
                return Ok(Some(limits.join(",")));
            }
            limits.push(format!("!={}", release.version));
            self.releases.insert((name.to_owned(), release.version), release.state);
        }
        path.oldest_tried = last.map(|(version, judged)| OldestTried {
            package: name.to_owned(),
            version,
            findings: judged.findings,
        });
        Ok(None)
    }
}
