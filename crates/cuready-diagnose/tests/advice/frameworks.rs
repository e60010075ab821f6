//! The exact commands for frameworks on well-known machines.

use cuready_arch::CudaVersion;
use cuready_catalogue::frameworks::{Framework, TORCH};

use crate::{commands, environment, findings, library};

const PYTORCH_INDEX: &str = "--index-url https://download.pytorch.org/whl";

#[test]
fn a_v100_gets_cuda_12_although_its_driver_knows_13() {
    let torch = environment("pip", &[("torch", "2.9.1+cpu")]);
    assert_eq!(
        commands(&torch, &[70], 580),
        [format!("pip install torch==2.9.1+cu126 {PYTORCH_INDEX}/cu126")]
    );
    assert_eq!(
        commands(&torch, &[90], 580),
        [format!("pip install torch==2.9.1+cu130 {PYTORCH_INDEX}/cu130")]
    );
}

#[test]
fn driver_470_gets_no_cuda_12_build() {
    let jax = environment("pip", &[("jax", "0.6.2"), ("jaxlib", "0.6.2")]);
    let fixes = &findings(&jax, &[75], 470)[0].fixes;
    let command = fixes[0].command.as_deref().unwrap();
    assert!(command.starts_with("pip install 'jax[cuda11_pip]==0.4.25' "), "{command}");
    assert!(fixes[1].text.contains("driver 525 or newer"), "{fixes:?}");
    assert_eq!(fixes.len(), 2);
}

#[test]
fn the_tool_that_installed_a_framework_replaces_it_with_its_companions() {
    let packages = [("torch", "2.9.1+cpu"), ("torchvision", "0.24.1+cpu")];
    assert_eq!(
        commands(&environment("uv", &packages), &[61], 570),
        [format!(
            "uv pip install torch==2.9.1+cu126 torchvision==0.24.1+cu126 {PYTORCH_INDEX}/cu126"
        )]
    );
    assert_eq!(
        commands(&environment("conda", &[("torch", "2.9.1")]), &[61], 570),
        ["conda install -c conda-forge 'pytorch-gpu=2.9.*' 'cuda-version=12.9.*' 'cudnn=9.10.*'"]
    );
}

#[test]
fn a_cpu_build_under_another_name_is_removed_first() {
    assert_eq!(
        commands(&environment("pip", &[("onnxruntime", "1.23.2")]), &[86], 570),
        ["pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]==1.23.2'"]
    );
}

#[test]
fn another_build_comes_before_a_rebuild() {
    let cuda_13 = TORCH.builds.iter().find(|build| build.cuda == CudaVersion::new(13, 0)).unwrap();
    let mut torch = environment("pip", &[("torch", "2.14.0+cu130")]);
    let package = torch.distributions.first();
    torch.binaries =
        vec![library("/site/libtorch_cuda.so", package, cuda_13.images(), cuda_13.cuda)];
    let commands = commands(&torch, &[61], 580);
    assert_eq!(commands[0], format!("pip install torch==2.14.0+cu126 {PYTORCH_INDEX}/cu126"));
    assert!(commands[1].starts_with("TORCH_CUDA_ARCH_LIST=\"6.1\" "), "{commands:?}");
}

#[test]
fn the_wheel_that_is_installed_is_not_advised_again() {
    let build = Framework::of_module("paddle").unwrap().builds.last().unwrap();
    let mut for_ampere = build.images();
    for_ampere.retain(|image| image.target.capability.major() == 8);
    let mut paddle = environment("pip", &[("paddlepaddle-gpu", build.releases.1)]);
    let package = paddle.distributions.first().cloned();
    let reinstalls = |paddle: &_| {
        commands(paddle, &[61], 535).iter().any(|command| command.contains("--force-reinstall"))
    };
    // Built from source for Ampere alone, it differs from the wheel on PyPI.
    paddle.binaries =
        vec![library("/site/libflashattn.so", package.as_ref(), for_ampere, build.cuda)];
    assert!(reinstalls(&paddle));
    // That wheel has this library too, beside one with all the targets.
    paddle.binaries.push(library("/site/libphi.so", package.as_ref(), build.images(), build.cuda));
    assert!(!reinstalls(&paddle));
}

#[test]
fn a_jetson_gets_no_desktop_build() {
    let fixes = &findings(&environment("pip", &[("torch", "2.9.1+cpu")]), &[87], 540)[0].fixes;
    assert!(fixes.len() == 1 && fixes[0].text.contains("JetPack"), "{fixes:?}");
}

#[test]
fn each_release_of_torch_gets_an_index_that_has_it_for_the_gpus() {
    let cases: [(_, &[u32], _, _); 6] = [
        ("2.6.0", &[61], 550, "2.6.0+cu124"),
        // Only some releases of the builds with CUDA 12.8 have both Volta and Blackwell.
        ("2.9.1", &[70, 120], 580, "2.9.1+cu128"),
        ("2.11.0", &[70, 120], 580, "2.10.0+cu128"),
        ("2.13.0", &[120], 575, "2.13.0+cu129"),
        ("2.12.0", &[120], 575, "2.11.0+cu128"),
        ("2.16.0", &[61], 580, "2.14.1+cu126"),
    ];
    for (installed, gpus, driver, advised) in cases {
        let torch = environment("pip", &[("torch", &format!("{installed}+cpu"))]);
        let label = advised.split_once('+').unwrap().1;
        assert_eq!(
            commands(&torch, gpus, driver)[0],
            format!("pip install torch=={advised} {PYTORCH_INDEX}/{label}")
        );
    }
}

#[test]
fn paddle_comes_from_the_index_that_has_code_for_the_gpu() {
    let paddle = environment("pip", &[("paddlepaddle", "3.3.1")]);
    for (gpu, version, index) in [(90, "3.3.1", 126), (120, "3.3.1", 129), (61, "3.2.0", 118)] {
        assert_eq!(
            commands(&paddle, &[gpu], 580)[0],
            format!(
                "pip uninstall paddlepaddle && pip install paddlepaddle-gpu=={version} \
                 --index-url https://www.paddlepaddle.org.cn/packages/stable/cu{index}/"
            )
        );
    }
}

#[test]
fn an_index_without_dependencies_comes_second_and_in_two_steps() {
    let commands = commands(&environment("pip", &[("onnxruntime", "1.29.0")]), &[70], 550);
    let [older, wheel, libraries] = &commands[..] else { panic!("{commands:#?}") };
    assert!(older.contains("'onnxruntime-gpu[cuda,cudnn]==1.26.0'"), "{older}");
    assert_eq!(
        wheel,
        "pip uninstall onnxruntime && pip install --no-deps onnxruntime-gpu==1.29.0 --index-url \
         https://aiinfra.pkgs.visualstudio.com/PublicPackages/_packaging/onnxruntime-cuda-12/pypi/simple/"
    );
    assert_eq!(
        libraries,
        "pip install 'nvidia-cudnn-cu12==9.10.*' 'nvidia-cuda-runtime-cu12==12.*' \
         'nvidia-cuda-nvrtc-cu12==12.*' 'nvidia-cublas-cu12==12.*' 'nvidia-cufft-cu12==11.*' \
         'nvidia-curand-cu12==10.*'"
    );
}
