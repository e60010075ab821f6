//! Which packages make up the stack.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use cuready_catalogue::frameworks::Framework;
use cuready_model::inventory::{Inventory, Package};
use cuready_model::path::{folder_of, is_pyd};
use cuready_model::stack::{Member, Role};
use cuready_scan::Installed;

use crate::files::{Files, is_nvidias};

/// The packages that were named, are part of a framework, hold GPU code or link a GPU library.
pub fn of(targets: &[&Inventory], installed: &[Installed], files: &Files) -> Vec<Member> {
    let mut members: BTreeMap<&str, Member> = BTreeMap::new();
    for target in targets {
        for package in &target.distributions {
            let with_code = target.binaries.iter().filter(|binary| {
                binary.package.as_ref() == Some(package) && !binary.code.is_empty()
            });
            let with_code = with_code.map(|binary| binary.path.as_str());
            let gpu_files: Vec<_> = files.using_gpu(package).into_iter().chain(with_code).collect();
            let modules = modules(package, &gpu_files);
            let role = role(package, &modules, target);
            let is_framework = Framework::of_distribution(&package.name).is_some();
            if gpu_files.is_empty() && !is_framework && role != Role::Named {
                continue;
            }
            let mut same = installed.iter().map(Installed::package).filter(|other| {
                other.name == package.name
                    && folder_of(&other.location) != folder_of(&package.location)
            });
            let hides = same.next().filter(|other| other.version != package.version).cloned();
            let member = Member { package: Arc::clone(package), role, modules, hides };
            let known = members.entry(&package.name).or_insert(member);
            known.role = known.role.min(role);
        }
    }
    members.into_values().collect()
}

fn role(package: &Package, modules: &[String], target: &Inventory) -> Role {
    let Some(asked) = &target.origin.package else { return Role::Listed };
    let framework = Framework::of_distribution(&package.name);
    let is_named = target.is_for_package(&package.name)
        || modules.contains(asked)
        || framework.is_some_and(|framework| target.is_for_package(framework.module));
    if is_named { Role::Named } else { Role::Dependency }
}

/// The top-level modules that hold the package's own GPU libraries.
fn modules(package: &Package, gpu_files: &[&str]) -> Vec<String> {
    let site = folder_of(&package.location);
    let module = |path: &&str| {
        let top = path.strip_prefix(site)?.strip_prefix('/')?.split('/').next()?;
        // A wheel keeps the libraries that it bundles in `NAME.libs`.
        let name = top.split('.').next()?;
        let is_extension = (top.ends_with(".so") && !top.starts_with("lib")) || is_pyd(top);
        let is_package = Path::new(site).join(name).join("__init__.py").is_file();
        (!is_nvidias(path) && name != "nvidia" && (is_extension || is_package))
            .then(|| name.to_owned())
    };
    gpu_files.iter().filter_map(module).collect::<BTreeSet<_>>().into_iter().collect()
}
