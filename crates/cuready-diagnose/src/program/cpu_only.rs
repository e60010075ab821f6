//! Frameworks that were installed without CUDA. Only the catalogue tells them from packages that
//! never have GPU code.

use std::collections::BTreeSet;

use cuready_catalogue::frameworks::{Framework, TORCH};
use cuready_finding::{Cause, Confidence, Finding, Installer, Severity, Subject};
use cuready_model::inventory::{Inventory, Package};

use super::framework::Replacement;
use super::linkage::needs_cuda;
use super::unit::Program;
use super::{Question, remedy};

/// The packages that hold GPU code, link a CUDA library, or could not be read and so may do either.
fn packages_with_cuda(inventory: &Inventory) -> BTreeSet<&Package> {
    let with_code = inventory.binaries.iter().filter(|binary| !binary.code.is_empty());
    let packages = with_code
        .map(|binary| &binary.package)
        .chain(inventory.linked.iter().filter(|file| needs_cuda(file)).map(|file| &file.package))
        .chain(inventory.problems.iter().map(|problem| &problem.package));
    packages.filter_map(Option::as_deref).collect()
}

pub fn findings(program: &Program, question: &Question) -> Vec<Finding> {
    let inventory = program.inventory;
    let with_cuda = packages_with_cuda(inventory);
    let finding = |package: &Package| {
        let framework = Framework::of_distribution(&package.name)?;
        // The code can be in another of the framework's packages: jax-cuda13-plugin, onnxruntime-gpu.
        let is_sibling = |other: &&Package| {
            other.name != package.name && framework.has_distribution(&other.name)
        };
        let has_cuda = with_cuda.contains(package) || with_cuda.iter().any(is_sibling);
        // It is jax that brings the plug-in for jaxlib, so a scan of jaxlib alone shows nothing.
        let is_only_core = framework.core == Some(&package.name)
            && !inventory.distributions.iter().any(|other| other.name == framework.module);
        if !framework.cpu_builds.contains(&&*package.name) || has_cuda || is_only_core {
            return None;
        }
        let severity = match program.is_named(&package.name) || program.is_named(framework.module) {
            true => Severity::Error,
            false if framework.module == TORCH.module => Severity::Warning,
            // The others are often installed for the CPU on purpose, because some package needs them.
            false => Severity::Note,
        };
        tracing::debug!(rule = "framework-without-cuda", %package, framework = framework.name, "no package of the framework holds GPU code or links a CUDA library");
        let says_cpu = package.name.ends_with("-cpu")
            || package.version.as_ref().is_some_and(|version| version.ends_with("+cpu"));
        // conda can keep a framework's libraries in a package that the scan did not see.
        let is_conda = remedy::setup_for(Some(package), inventory, &question.setup)
            .python_installer
            == Installer::Conda;
        let finding =
            Finding::new(Cause::CpuOnlyBuild, format!("{package} was built without CUDA"))
                .about(Subject::package(&package.name))
                .severity(severity)
                .confidence(if says_cpu || !is_conda {
                    Confidence::Proven
                } else {
                    Confidence::Likely
                })
                .evidence(["it holds no GPU code, and links no CUDA library"]);
        Some(Replacement::of(package, inventory, question)?.add_cuda_build(finding))
    };
    inventory.distributions.iter().filter_map(|package| finding(package)).collect()
}
