//! Which packages of a set are looked at, and what their wheels hold.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use cuready_catalogue::frameworks::{Framework, TORCH, is_named_after};
use cuready_catalogue::libraries::Library;
use cuready_catalogue::stack::cpu_packages::is_cpu_package;
use cuready_diagnose::find::{Goal, Member};
use cuready_index::holders::{is_foundation, is_nvidias, may_hold_code};
use cuready_index::{Index, Release};
use cuready_model::inventory::{Inventory, Unopened};
use rayon::prelude::*;

use crate::{Error, Package, Request, Result, Source, builds};

/// How much of a set is looked at. A set that fails at one depth costs no downloads for the next.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    /// What the user asks for, the packages that hold its code, and the frameworks.
    Essential,
    /// Every other package that is compiled, or whose name suggests GPU code.
    Optional,
    /// NVIDIA's libraries, which are gigabytes.
    Libraries,
}

/// The least depth at which a package is looked at. `None` if nothing suggests that it holds GPU code.
pub fn depth(package: &Package, request: &Request) -> Option<Depth> {
    let name = &*package.name;
    let mut asked = request.requirements.iter().map(|requirement| requirement.name.as_ref());
    // The core of a framework with plug-ins holds no GPU code, unless it is a build with a label.
    let is_core = Framework::of_distribution(name).is_some_and(|known| known.core == Some(name));
    let is_pure_python =
        package.release().and_then(Release::wheel).is_some_and(|wheel| wheel.ends_with("-any.whl"));
    if Library::of_pypi(name).is_some() || (is_nvidias(name) && !request.asks_for(name)) {
        Some(Depth::Libraries)
    } else if request.for_gpu.contains(name) {
        Some(Depth::Essential)
    } else if is_cpu_package(name) || (is_core && !package.version.is_local()) {
        None
    } else if is_foundation(name)
        || TORCH.companions.contains(&name)
        || asked.any(|root| root == name || is_named_after(name, root))
    {
        Some(Depth::Essential)
    } else {
        (!is_pure_python || may_hold_code(name)).then_some(Depth::Optional)
    }
}

/// Finds out what packages hold, and remembers it.
pub struct Contents<'a> {
    index: &'a Index,
    /// What is installed, by the package's name.
    pub installed: HashMap<String, Inventory>,
    /// By the wheel's address.
    scanned: Mutex<HashMap<Option<String>, Inventory>>,
}

impl<'a> Contents<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { index, installed: HashMap::new(), scanned: Mutex::default() }
    }

    /// What the catalogue says that the package holds, if that takes the place of a scan.
    pub fn assumed(&self, package: &Package, goal: &Goal) -> Option<Inventory> {
        let wheel =
            package.release()?.wheel().filter(|_| !self.index.options().with_dependencies)?;
        let named = self.index.options().index_url.as_deref();
        let index = package.index.as_deref().or(named);
        builds::assumed_inventory(goal, &package.name, &package.version, wheel, index)
    }

    /// Scans the package's wheel, on the current rayon pool.
    pub fn of(&self, package: &Package) -> Result<Inventory> {
        let Package { name, version, .. } = package;
        let bare = || Inventory::of_wheel(name, name, &version.to_string(), Vec::new());
        let release = match &package.source {
            Source::Wheel(release) => release,
            Source::Installed => return Ok(self.installed.get(name).cloned().unwrap_or_else(bare)),
            Source::Code => return Ok(bare()),
        };
        let scanned = || self.scanned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(inventory) = scanned().get(&release.address()) {
            return Ok(inventory.clone());
        }
        if self.index.is_over_budget(release) {
            return Err(Error::OverBudget);
        }
        let shown = format!("{name}=={version}");
        let inventory = self.index.scan_wheel(release).map_err(Error::about(&shown))?;
        if let Some(problem) = inventory.problems.first() {
            let why = format!("{}: {}", problem.path, problem.message);
            return Err(Error::about(&shown)(cuready_index::Error::Failed(why)));
        }
        scanned().insert(release.address(), inventory.clone());
        Ok(inventory)
    }

    /// The packages as the judge takes them, with the contents of those down to `deepest`.
    /// Without a goal, the catalogue cannot take the place of a scan.
    pub fn members(
        &self,
        packages: &[Package],
        request: &Request,
        goal: Option<&Goal>,
        deepest: Depth,
    ) -> Result<Vec<Member>> {
        let member = |package: &Package| {
            let depth = depth(package, request);
            let inventory = match depth.filter(|depth| *depth <= deepest) {
                None => None,
                Some(depth) => Some(
                    match goal
                        .and_then(|goal| self.assumed(package, goal))
                        .map_or_else(|| self.of(package), Ok)
                    {
                        Err(Error::Index { package, source }) if depth == Depth::Optional => {
                            not_scanned(package, &source)
                        }
                        scanned => scanned?,
                    },
                ),
            };
            Ok(Member {
                name: package.name.clone(),
                version: package.version.to_string(),
                is_essential: depth == Some(Depth::Essential),
                // Whatever requires PyTorch and is meant for a GPU needs PyTorch's CUDA build.
                needs_cuda: request.for_gpu.contains(&package.name) || package.name == TORCH.module,
                inventory,
            })
        };
        let mut members: Vec<_> =
            packages.par_iter().with_max_len(1).map(member).collect::<Result<_>>()?;

        let mut libraries = Inventory::default();
        for (member, package) in members.iter_mut().zip(packages) {
            if depth(package, request) == Some(Depth::Libraries) {
                libraries.absorb(member.inventory.take().unwrap_or_default());
            }
        }
        let has_code =
            |member: &Member| member.inventory.as_ref().is_some_and(|own| !own.binaries.is_empty());
        // Pure Python that wraps one package, as faster-whisper does CTranslate2, fails where that does.
        let is_wrapper = !members.iter().any(|member| member.is_essential && has_code(member));
        for member in members.iter_mut().filter(|member| has_code(member)) {
            member.is_essential |= is_wrapper;
            // NVIDIA's libraries count as a part of the framework that calls them.
            if is_wrapper || is_foundation(&member.name) {
                member.inventory.iter_mut().for_each(|own| own.absorb(libraries.clone()));
            }
        }
        Ok(members)
    }
}

/// An optional package that cannot be fetched is no reason to give no answer.
fn not_scanned(package: String, why: &cuready_index::Error) -> Inventory {
    let form = format!("a required package that was not scanned: {why}");
    let unopened = vec![Unopened { path: package.clone(), form }];
    Inventory { target: package, unopened, ..Inventory::default() }
}
