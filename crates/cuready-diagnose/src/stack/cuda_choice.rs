//! A package that picks one of its libraries by PyTorch's release of CUDA, and has none for that release.

use std::collections::BTreeSet;

use cuready_arch::CudaVersion;
use cuready_catalogue::frameworks::TORCH;
use cuready_catalogue::stack::limits::{LibraryChoice, library_choice};
use cuready_finding::{
    Action, Cause, Confidence, Finding, Install, Requirement, Severity, Subject,
};
use cuready_model::inventory::Package;

use super::Context;
use crate::listed;
use crate::program::named_cuda;
use crate::program::other_release::{Installed, version_beside};

pub fn findings(context: &Context) -> Vec<Finding> {
    context.stack.members.iter().filter_map(|member| finding(context, &member.package)).collect()
}

fn finding(context: &Context, package: &Package) -> Option<Finding> {
    let choice = library_choice(&package.name, package.version.as_ref()?)?;
    let targets: Vec<_> = context.targets.iter().collect();
    let installed = Installed(&targets);
    let torch = installed.package(TORCH.module)?;
    let cuda = installed.declared_cuda_of_torch(torch)?;
    let own: BTreeSet<_> = installed.binaries(package).filter_map(named_cuda).collect();
    let is_taken = |named: &CudaVersion| match choice {
        LibraryChoice::Exact => *named == cuda,
        LibraryChoice::NearestInMajor => named.major == cuda.major,
    };
    if own.is_empty() || own.iter().any(is_taken) {
        return None;
    }
    let summary = format!("{package} has no library for the CUDA {cuda} of {torch}");
    // The import works, and a variable of the package's can name another library.
    let finding = Finding::new(Cause::BuildVersionMismatch, summary)
        .about(Subject::package(&package.name))
        .severity(Severity::Warning)
        .confidence(Confidence::Likely)
        .evidence([format!("its libraries are for CUDA {}", listed(&own))]);
    let Some(version) = version_beside(package, torch, installed, &context.around.question())
    else {
        return Some(
            finding.advice(format!("Install a release of it that has one for CUDA {cuda}")),
        );
    };
    let setup = context.setup(package);
    let install = Install::new(
        setup.python_installer.for_pypi(),
        [Requirement::exactly(&package.name, version)],
    );
    Some(finding.action("Install a release that has one", Action::Install(install), &setup))
}
