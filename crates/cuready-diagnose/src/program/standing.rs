//! Which libraries a program does without on one GPU.
//!
//! Host code chooses among libraries by the GPU's capability, and a scan cannot see that code. These
//! rules tell from the libraries' targets where it does.

use std::collections::{BTreeMap, BTreeSet};

use cuready_arch::{Capability, Misfit};

use super::Verdict;
use super::library::Library;
use super::package::{JudgedBundle, Part, Standing};
use super::role::Role;
use super::unit::Unit;

/// General code is what a package falls back on only if it is at least a tenth of the size of the
/// code that it replaces. Less than that is more likely a small library from a third party.
const FALLBACK_RATIO: u128 = 10;
/// A library with this many containers is no single feature. FlashAttention has up to 80, and
/// PyTorch's main library 400.
const MAX_FEATURE_CONTAINERS: u64 = 100;
/// A library takes after its package's main one if that has this many times as much code.
const MAIN_RATIO: u128 = 4;
/// Kernels for bfloat16 and asynchronous copies start here, and so do many optional libraries.
const AMPERE: Capability = Capability(80);

/// The deciding libraries that have code for a GPU.
#[derive(Default)]
struct RunningCode<'a> {
    /// How much code there is for each set of targets.
    weights: BTreeMap<BTreeSet<Capability>, u128>,
    /// The largest library that picks its kernels by GPU.
    chooser: Option<&'a Library<'a>>,
}

impl<'a> RunningCode<'a> {
    fn of(parts: impl Iterator<Item = Part<'a>>) -> Self {
        let mut running = Self::default();
        for Part { unit, fitting, standing } in parts {
            // Where only the driver is too old for the general code, that is the fault to report.
            let suits_gpu = fitting.verdict <= Verdict::Jit
                || matches!(fitting.misfit, Some(Misfit::DriverTooOld(_)));
            if standing == Standing::Deciding && suits_gpu {
                let weight = unit.library.weight();
                *running.weights.entry(unit.targets()).or_default() += weight;
                if unit.library.selects_by_gpu
                    && running.chooser.is_none_or(|other| other.weight() < weight)
                {
                    running.chooser = Some(&unit.library);
                }
            }
        }
        running
    }

    /// Whether this code can take the place of a library that is built for fewer GPUs.
    fn can_replace(&self, unit: &Unit) -> bool {
        let own = unit.targets();
        let is_more_general = |targets: &BTreeSet<Capability>| {
            targets.len() >= own.len() * 2
                || (own.first() >= Some(&AMPERE) && own.is_subset(targets))
        };
        let general = self.weights.iter().filter(|(targets, _)| is_more_general(targets));
        unit.library.count() < MAX_FEATURE_CONTAINERS
            && general.map(|(_, weight)| weight).sum::<u128>() * FALLBACK_RATIO
                >= unit.library.weight()
    }

    /// Whether the library leaves this GPU out on purpose, and leaves it to this code.
    fn excuses(&self, Part { unit, fitting, .. }: &Part) -> bool {
        match fitting.verdict {
            _ if !fitting.lacks_only_newer_code => false,
            // FlashAttention starts at Ampere, and whoever bundles it has other kernels for older GPUs.
            Verdict::Fails => self.can_replace(unit),
            // A small library has too few containers to show that it picks its kernels by GPU. It is
            // taken to if the main library does, and has the same sets of targets.
            _ => self.chooser.is_some_and(|main| {
                main.weight() >= unit.library.weight() * MAIN_RATIO
                    && unit.library.target_sets().is_subset(&main.target_sets())
            }),
        }
    }
}

/// Marks the libraries of one package that are for newer GPUs on purpose.
pub fn excuse_newer_libraries(parts: &mut [Part]) {
    let is_candidate =
        |part: &Part| part.standing == Standing::Deciding && part.fitting.lacks_only_newer_code;
    if !parts.iter().any(is_candidate) {
        return;
    }
    let running = RunningCode::of(parts.iter().copied());
    for part in parts.iter_mut().filter(|part| is_candidate(part) && running.excuses(part)) {
        part.standing = Standing::Specialised;
    }
}

/// A dependency that has no code for the GPU costs the program only some features, as long as the
/// program's own code or its framework runs. One that is made for particular GPUs costs nothing.
pub fn excuse_dependencies(outcomes: &mut [JudgedBundle]) {
    let is_dependency = |outcome: &JudgedBundle| outcome.bundle.role == Role::Dependency;
    if !outcomes.iter().any(is_dependency) {
        return;
    }
    let main = outcomes.iter().filter(|outcome| !is_dependency(outcome));
    let running = RunningCode::of(main.flat_map(|outcome| &outcome.parts).copied());
    if running.weights.is_empty() {
        return;
    }
    let dependencies = outcomes.iter_mut().filter(|outcome| is_dependency(outcome));
    for part in dependencies.flat_map(|outcome| &mut outcome.parts) {
        if part.standing == Standing::Deciding && part.fitting.misfit == Some(Misfit::OtherGpu) {
            let is_specialised = part.unit.is_arch_specific() || running.excuses(part);
            part.standing =
                if is_specialised { Standing::Specialised } else { Standing::Supporting };
        }
    }
}
