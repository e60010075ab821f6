//! Which packages of a solution hold the GPU code of the one that was asked for.

use cuready_catalogue::frameworks::{Framework, is_named_after};
use cuready_model::target::normalised_name;

use crate::CondaPackage;
use crate::package::stem;

/// The packages of an environment, as a solver chose them.
pub struct Solution<'a>(pub &'a [CondaPackage]);

impl<'a> Solution<'a> {
    /// The package and the parts that it is split into, as `cupy` is into `cupy-core`.
    pub fn own_parts(&self, root: &'a CondaPackage) -> Vec<&'a CondaPackage> {
        self.reached(vec![root], |package| is_part_of(package, root))
    }

    /// What to scan in place of `parts` that have no GPU code: the frameworks that they are built on,
    /// or else whatever they require that may hold some. A compiled package may be a build for the
    /// CPU, which the code of others must not hide, so nothing stands in for it.
    pub fn stand_ins(&self, parts: &[&'a CondaPackage]) -> Vec<&'a CondaPackage> {
        if parts.iter().any(|part| part.is_compiled()) {
            return parts.to_vec();
        }
        let with_frameworks = self.reached(parts.to_vec(), |package| {
            framework(package).is_some_and(Framework::is_foundation)
        });
        if with_frameworks.len() > parts.len() {
            return with_frameworks;
        }
        self.with_dependencies(parts)
    }

    /// The parts, and all that they require that may hold GPU code.
    pub fn with_dependencies(&self, parts: &[&'a CondaPackage]) -> Vec<&'a CondaPackage> {
        let mut all = self.reached(parts.to_vec(), |_| true);
        all.retain(|package| parts.contains(package) || package.may_hold_code());
        all
    }

    /// Adds what the packages require, and so on, as far as `is_followed` allows.
    fn reached(
        &self,
        mut packages: Vec<&'a CondaPackage>,
        is_followed: impl Fn(&CondaPackage) -> bool,
    ) -> Vec<&'a CondaPackage> {
        let mut next = 0;
        while let Some(&requirer) = packages.get(next) {
            for name in requirer.required_names() {
                let required = self.0.iter().find(|package| package.name == name);
                let is_new = |package: &&CondaPackage| !packages.contains(package);
                let added = required.filter(is_new).filter(|package| is_followed(package));
                packages.extend(added);
            }
            next += 1;
        }
        packages
    }
}

fn framework(package: &CondaPackage) -> Option<&'static Framework> {
    Framework::of_distribution(&package.project())
}

fn is_part_of(package: &CondaPackage, root: &CondaPackage) -> bool {
    // `pytorch-lightning` is named after `pytorch` too, but a framework is a part only of itself.
    if let Some(own) = framework(package).filter(|own| own.is_foundation()) {
        return framework(root).is_some_and(|roots| roots.name == own.name);
    }
    let [name, roots] = [package, root].map(|package| normalised_name(&package.name));
    is_named_after(stem(&name), stem(&roots))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a package and what it requires, as on conda-forge.
    const ENVIRONMENT: &str = "\
        pytorch-gpu pytorch
        pytorch libtorch triton python libgcc
        libtorch libcublas cudnn libmagma cuda-version libgcc
        triton cuda-nvcc-tools libgcc
        libmagma cuda-version libgcc
        cudnn libcudnn-dev libgcc
        libcudnn-dev libcudnn cuda-version
        libcudnn cuda-version libgcc
        libcublas cuda-version libgcc
        cuda-nvcc-tools cuda-version
        cuda-libraries libcublas
        cuda-version
        pytorch-lightning pytorch python
        torchvision pytorch libgcc
        jax jaxlib python
        jaxlib libcublas libgcc
        requests python
        python libgcc
        libgcc";

    fn names(root: &str, choose: fn(&Solution, &CondaPackage) -> String) -> String {
        let package = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            let record = serde_json::json!(
                {"name": words[0], "version": "1", "build": "0", "url": "", "depends": words[1..]}
            );
            serde_json::from_value(record).unwrap()
        };
        let packages: Vec<CondaPackage> = ENVIRONMENT.lines().map(package).collect();
        choose(&Solution(&packages), packages.iter().find(|package| package.name == root).unwrap())
    }

    fn joined(packages: Vec<&CondaPackage>) -> String {
        packages.iter().map(|package| &*package.name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_package_is_followed_to_its_own_parts() {
        let parts = |root| names(root, |all, root| joined(all.own_parts(root)));
        assert_eq!(parts("pytorch-gpu"), "pytorch-gpu pytorch libtorch");
        assert_eq!(parts("jax"), "jax jaxlib");
        assert_eq!(parts("cudnn"), "cudnn libcudnn-dev libcudnn");
        assert_eq!(parts("pytorch-lightning"), "pytorch-lightning");
    }

    #[test]
    fn only_a_package_that_is_not_compiled_has_stand_ins() {
        let stand_ins = |root| names(root, |all, root| joined(all.stand_ins(&[root])));
        assert_eq!(stand_ins("pytorch-lightning"), "pytorch-lightning pytorch libtorch");
        assert_eq!(stand_ins("cuda-libraries"), "cuda-libraries libcublas");
        assert_eq!(stand_ins("torchvision"), "torchvision");
        assert_eq!(stand_ins("requests"), "requests");
    }

    #[test]
    fn dependencies_are_those_that_may_hold_code() {
        assert_eq!(
            names("torchvision", |all, root| joined(all.with_dependencies(&[root]))),
            "torchvision pytorch libtorch triton libcublas cudnn libmagma cuda-nvcc-tools libcudnn"
        );
    }
}
