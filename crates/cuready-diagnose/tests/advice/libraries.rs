//! The advice for NVIDIA's libraries, where they are missing or lack code for the GPU.

use cuready_arch::{CudaVersion, Image};
use cuready_catalogue::libraries::LIBRARIES;
use cuready_finding::{Action, Cause};
use cuready_model::inventory::{Inventory, LinkedFile, NeededLibrary};
use cuready_model::loader::Lookup;

use crate::{commands, environment, findings, library};

/// An extension that needs these libraries, none of which is installed.
fn needing(installer: &str, names: &[&str]) -> Inventory {
    let need = |name: &&str| NeededLibrary {
        lookup: Lookup { name: (*name).to_owned(), ..Lookup::default() },
        nearby: None,
        lacking: Vec::new(),
        least_version: None,
    };
    let mut inventory = environment(installer, &[("extension", "1.0")]);
    inventory.linked = vec![LinkedFile {
        path: "/site/extension/_c.so".to_owned(),
        package: inventory.distributions.first().cloned(),
        is_program: false,
        needs: names.iter().map(need).collect(),
    }];
    inventory
}

#[test]
fn a_missing_library_is_pinned_to_its_soname() {
    for (names, gpu, expected) in [
        (
            ["libcudart.so.12", "libcudnn.so.8"],
            80,
            "nvidia-cuda-runtime-cu12 'nvidia-cudnn-cu12==8.*'",
        ),
        // Later releases of cuDNN 9 have no code for Volta.
        (
            ["libcudart.so.12", "libcudnn.so.9"],
            70,
            "nvidia-cuda-runtime-cu12 'nvidia-cudnn-cu12==9.10.*'",
        ),
        (["libcublas.so.11", "libcufft.so.10"], 80, "nvidia-cublas-cu11 nvidia-cufft-cu11"),
        (["libcublas.so.13", "libcufft.so.12"], 80, "'nvidia-cublas==13.*' 'nvidia-cufft==12.*'"),
        (["libcublas.so.12", "libnvinfer.so.10"], 80, "nvidia-cublas-cu12 'tensorrt-cu12==10.*'"),
    ] {
        let commands = commands(&needing("pip", &names), &[gpu], 580);
        assert_eq!(commands[0], format!("pip install {expected}"));
        assert!(commands[1].starts_with("export LD_LIBRARY_PATH=/site/nvidia/"), "{commands:?}");
    }
    assert_eq!(
        commands(&needing("conda", &["libcublas.so.12", "libcudnn.so.8"]), &[80], 580),
        ["conda install -c conda-forge libcublas 'cudnn=8.*' 'cuda-version=12.*'"]
    );
}

#[test]
fn no_package_is_advised_for_a_version_that_was_never_packaged() {
    for names in [["libcudart.so.13", "libcudnn.so.8"], ["libcudart.so.10.2", "libcudnn.so.7"]] {
        assert_eq!(commands(&needing("pip", &names), &[80], 580), [""; 0]);
    }
}

#[test]
fn only_a_library_with_open_source_is_to_be_rebuilt() {
    let image = Image::try_from("sm_80 - plain".to_owned()).unwrap();
    let stems = LIBRARIES.iter().flat_map(|library| library.stems);
    let mut rebuilt = Vec::new();
    for stem in stems {
        let path = format!("/opt/lib{stem}.so.10");
        let binaries = vec![library(&path, None, vec![image], CudaVersion::new(11, 0))];
        let inventory = Inventory { target: path, binaries, ..Inventory::default() };
        let finding = &findings(&inventory, &[90], 580)[0];
        assert_eq!(finding.cause, Cause::NoKernelImage);
        assert!(matches!(finding.fixes[0].action, Action::Install(_)), "{finding:?}");
        if finding.fixes.iter().any(|fix| matches!(fix.action, Action::Rebuild { .. })) {
            rebuilt.push(*stem);
        }
    }
    assert_eq!(rebuilt, ["nccl"]);
}
