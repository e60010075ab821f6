//! What kind of system this is, which decides the words of a fix.

use std::env;

use cuready_loader::Root;
use cuready_model::host::{OperatingSystem, Place};

use crate::field;

fn is_set(name: &str) -> bool {
    env::var_os(name).is_some_and(|value| !value.is_empty())
}

fn mentions(root: &Root, path: &str, word: &str) -> bool {
    root.text(path).is_some_and(|text| text.to_lowercase().contains(word))
}

fn container(root: &Root) -> Option<&'static str> {
    let in_cgroup = |word| mentions(root, "proc/1/cgroup", word);
    let runtimes = [
        ("kubernetes", root.exists("run/secrets/kubernetes.io") || in_cgroup("kubepods")),
        ("apptainer", root.exists(".singularity.d")),
        ("podman", root.exists("run/.containerenv")),
        ("docker", root.exists(".dockerenv") || in_cgroup("/docker")),
        ("lxc", in_cgroup("/lxc") || mentions(root, "run/systemd/container", "lxc")),
    ];
    let runtime = runtimes.into_iter().find(|(_, is_seen)| *is_seen).map(|(name, _)| name);
    // A node agent in a pod that reads the host's files describes the host.
    match is_set("KUBERNETES_SERVICE_HOST") {
        true if runtime.is_some() || root.is_ours() => Some("kubernetes"),
        _ => runtime,
    }
}

pub(super) fn read(root: &Root) -> Place {
    let release = root.text("etc/os-release").unwrap_or_default();
    let value = |key| field(&release, key).map(|value| value.trim_matches(['"', '\'']));
    let ids = ["ID=", "ID_LIKE="].into_iter().filter_map(value).flat_map(str::split_whitespace);
    let kernel = root.text("proc/sys/kernel/osrelease");
    Place {
        os: OperatingSystem::Linux,
        distribution: ids.map(str::to_owned).collect(),
        distribution_version: value("VERSION_ID=").map(str::to_owned),
        container: container(root).map(str::to_owned),
        is_wsl: root.exists("dev/dxg")
            || mentions(root, "proc/version", "microsoft-standard")
            || mentions(root, "proc/version", "-microsoft ")
            || kernel.as_ref().is_some_and(|release| release.to_lowercase().contains("microsoft")),
        is_tegra: root.exists("etc/nv_tegra_release")
            || mentions(root, "sys/firmware/devicetree/base/compatible", "nvidia,tegra")
            || mentions(root, "proc/device-tree/compatible", "nvidia,tegra"),
        is_slurm: is_set("SLURM_JOB_ID"),
        is_conda: is_set("CONDA_PREFIX"),
        kernel,
    }
}
