//! One entry for each framework. The builds are those for Linux on x86-64, as of December 2026.
//!
//! A framework's builds are in the order of preference: newest releases first, and after them the
//! builds that only let an installed release stay. No wheel from a maker's own index has been
//! scanned, so those rows list only the releases and targets that their sources confirm.

use cuready_arch::{Capability, CudaVersion};

use super::Channel::{CondaForge, Index, Links, PyPi, PyTorchIndex, WheelsOnly};
use super::Usage::{Misused, Skipped};
use super::{Build, BuildTool, Framework, LeastCapability, LibraryUse};
use crate::releases::{EVERY_RELEASE, Releases};

/// What an entry has unless it says otherwise.
const PLAIN: Framework = Framework {
    name: "",
    module: "",
    distributions: &[],
    cpu_builds: &[],
    core: None,
    companions: &[],
    libraries: &[],
    is_only_for_linux: false,
    compiles_at_run_time: false,
    least_capability: None,
    library_uses: &[],
    build_tool: BuildTool::CMAKE,
    builds: &[],
    cuda_switch: None,
    other_builds: None,
};

/// What a build has unless it says otherwise.
const ON_PYPI: Build = Build {
    releases: ("", ""),
    cuda: CudaVersion::new(0, 0),
    targets: "",
    package: "",
    channel: PyPi,
    python: "",
    cudnn: None,
    also: &[],
    needs_toolkit: false,
};

const XLA: BuildTool = BuildTool {
    variable: None,
    command: "bazel build --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_{sm} ...",
};

const fn torch(
    releases: (&'static str, &'static str),
    cuda: CudaVersion,
    targets: &'static str,
    python: &'static str,
) -> Build {
    Build { releases, cuda, targets, python, package: "torch", channel: PyTorchIndex, ..ON_PYPI }
}

const fn paddle(
    releases: (&'static str, &'static str),
    cuda: CudaVersion,
    targets: &'static str,
    index: &'static str,
) -> Build {
    let (package, python) = ("paddlepaddle-gpu", "3.9 to 3.13");
    Build { releases, cuda, targets, python, package, channel: Index(index), ..ON_PYPI }
}

/// A least capability below which the framework stops with an error.
const fn enforced(capability: u32, releases: Releases) -> Option<LeastCapability> {
    Some(LeastCapability { capability: Capability(capability), releases, is_enforced: true })
}

/// A least capability that only the framework's manual states.
const fn documented(capability: u32, releases: Releases) -> Option<LeastCapability> {
    Some(LeastCapability { capability: Capability(capability), releases, is_enforced: false })
}

const AMPERE_ON: &str = "80 86 90 100 120";
const TURING_ON: &str = "75 80 86 90 100 120";
const VOLTA_ON: &str = "70 75 80 86 90 100 120";
const MAXWELL_TO_HOPPER: &str = "50 60 70 75 80 86 90";

/// PyTorch, whose extensions are built in the same way as itself.
///
/// The targets of each release's default build are from its wheel on PyPI. The others are from
/// `manywheel/build_cuda.sh` in pytorch/builder and pytorch/pytorch, from `build_env_setup.py` and
/// `torch/cuda/__init__.py`, which took its place, and from pytorch/pytorch#182250 and #188443. The
/// releases on each index are from `generate_binary_build_matrix.py` on the release branches of
/// pytorch/test-infra. conda-forge's are from `recipe/build.sh` in its pytorch-cpu-feedstock.
pub const TORCH: Framework = Framework {
    name: "PyTorch",
    module: "torch",
    distributions: &["torch"],
    cpu_builds: &["torch"],
    companions: &["torchvision", "torchaudio"],
    libraries: &["c10_cuda", "torch_cuda", "torch_cpu"],
    build_tool: BuildTool {
        variable: Some(("TORCH_CUDA_ARCH_LIST", "{dotted}")),
        command: "{install} --no-build-isolation .",
    },
    builds: &[
        torch(("2.16", "2.16.0"), CudaVersion::new(13, 2), TURING_ON, "3.11 to 3.15"),
        // Its linear algebra has no code for Turing, though the rest has.
        torch(("2.15", "2.15.0"), CudaVersion::new(13, 2), AMPERE_ON, "3.11 to 3.15"),
        torch(("2.9", "2.14.1"), CudaVersion::new(13, 0), TURING_ON, "3.10 to 3.14"),
        // Of the builds for CUDA 12, this one serves the most GPUs and is published for longest.
        torch(("2.7", "2.14.1"), CudaVersion::new(12, 6), MAXWELL_TO_HOPPER, "3.10 to 3.14"),
        torch(("2.11", "2.11.0"), CudaVersion::new(12, 8), TURING_ON, "3.10 to 3.14"),
        torch(("2.8", "2.10.0"), CudaVersion::new(12, 8), VOLTA_ON, "3.10 to 3.14"),
        torch(("2.7", "2.7.1"), CudaVersion::new(12, 8), TURING_ON, "3.9 to 3.13"),
        // PyPI's 2.6 and its extensions have this build's C++ ABI, which the one for 12.6 changed.
        torch(("2.4", "2.6.0"), CudaVersion::new(12, 4), MAXWELL_TO_HOPPER, "3.9 to 3.13"),
        torch(("2.6", "2.6.0"), CudaVersion::new(12, 6), MAXWELL_TO_HOPPER, "3.9 to 3.13"),
        torch(("2.1", "2.5.1"), CudaVersion::new(12, 1), MAXWELL_TO_HOPPER, "3.9 to 3.12"),
        torch(("2.0", "2.7.1"), CudaVersion::new(11, 8), "37 50 60 70 75 80 86 90", "3.9 to 3.13"),
        // Its makers do not support these after 2.8, and made none for 2.12.0.
        torch(("2.12.1", "2.13.0"), CudaVersion::new(12, 9), TURING_ON, "3.10 to 3.14"),
        torch(("2.11", "2.11.0"), CudaVersion::new(12, 9), TURING_ON, "3.10 to 3.14"),
        torch(("2.8", "2.10.0"), CudaVersion::new(12, 9), VOLTA_ON, "3.10 to 3.14"),
        torch(("2.12", "2.14.1"), CudaVersion::new(13, 2), TURING_ON, "3.10 to 3.14"),
        torch(("2.15", "2.15.0"), CudaVersion::new(13, 4), AMPERE_ON, "3.11 to 3.14"),
        Build {
            releases: ("2.10", "2.13"),
            cuda: CudaVersion::new(13, 0),
            targets: "75 80 86 90 100 110 120 p120",
            package: "pytorch-gpu",
            channel: CondaForge,
            ..ON_PYPI
        },
        Build {
            releases: ("2.7", "2.13"),
            cuda: CudaVersion::new(12, 9),
            targets: "50 60 70 75 80 86 90 100 120 p120",
            package: "pytorch-gpu",
            channel: CondaForge,
            cudnn: Some(9),
            ..ON_PYPI
        },
        Build {
            releases: ("2.4", "2.5"),
            cuda: CudaVersion::new(11, 8),
            targets: "35 50 60 61 70 75 80 86 89 p89",
            package: "pytorch-gpu",
            channel: CondaForge,
            ..ON_PYPI
        },
    ],
    ..PLAIN
};

/// Every framework.
pub const FRAMEWORKS: &[Framework] = &[
    TORCH,
    // From `setup.py`, `.bazelrc` and `docs/installation.md` at the tags of jax-ml/jax. Its few prebuilt
    // kernels are for sm_50 too, but its makers require sm_52.
    Framework {
        name: "JAX",
        module: "jax",
        is_only_for_linux: true,
        distributions: &["jax", "jaxlib", "jax-cuda*"],
        cpu_builds: &["jaxlib"],
        core: Some("jaxlib"),
        least_capability: documented(52, ("0.4.21", "")),
        build_tool: XLA,
        builds: &[
            Build {
                releases: ("0.12", "0.12.1"),
                cuda: CudaVersion::new(13, 4),
                targets: "75 80 90 100 120 p120",
                package: "jax[cuda13]",
                python: "3.12 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("0.7.2", "0.11.2"),
                cuda: CudaVersion::new(13, 0),
                targets: "75 80 90 100 120 p120",
                package: "jax[cuda13]",
                python: "3.12 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("0.7", "0.12.1"),
                cuda: CudaVersion::new(12, 9),
                targets: "52 60 70 80 90 100 120 p120",
                package: "jax[cuda12]",
                python: "3.12 or newer",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("0.6", "0.6.2"),
                cuda: CudaVersion::new(12, 8),
                targets: "52 60 70 80 90 100 120 p120",
                package: "jax[cuda12]",
                python: "3.10 to 3.13",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("0.4.30", "0.5.3"),
                cuda: CudaVersion::new(12, 3),
                targets: "52 60 70 80 90 p90",
                package: "jax[cuda12]",
                python: "3.10 to 3.13",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("0.4.25", "0.4.25"),
                cuda: CudaVersion::new(11, 8),
                targets: "52 60 70 80 90 p90",
                package: "jax[cuda11_pip]",
                channel: Links(
                    "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html",
                ),
                python: "3.9 to 3.12",
                cudnn: Some(8),
                also: &[("numpy", "1")],
                ..ON_PYPI
            },
        ],
        ..PLAIN
    },
    // From `build_info.py` and the code in its wheels on PyPI. Most kernels have the highest target only as
    // PTX, and from 2.16 to 2.20 that is for sm_90a.
    Framework {
        name: "TensorFlow",
        module: "tensorflow",
        // Its last release with CUDA for Windows was 2.10.
        is_only_for_linux: true,
        distributions: &["tensorflow", "tensorflow-cpu"],
        cpu_builds: &["tensorflow", "tensorflow-cpu"],
        build_tool: XLA,
        builds: &[
            Build {
                releases: ("2.21", "2.22.1"),
                cuda: CudaVersion::new(12, 5),
                targets: "60 70 80 89 p90",
                package: "tensorflow[and-cuda]",
                python: "3.10 to 3.14",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("2.18", "2.20.0"),
                cuda: CudaVersion::new(12, 5),
                targets: "60 70 80 89 p90a",
                package: "tensorflow[and-cuda]",
                python: "3.9 to 3.13",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("2.17", "2.17.1"),
                cuda: CudaVersion::new(12, 3),
                targets: "60 70 80 89 p90a",
                package: "tensorflow[and-cuda]",
                python: "3.9 to 3.12",
                ..ON_PYPI
            },
            Build {
                releases: ("2.15.1", "2.15.1"),
                cuda: CudaVersion::new(12, 2),
                targets: "50 60 70 75 p80",
                package: "tensorflow[and-cuda]",
                python: "3.9 to 3.11",
                ..ON_PYPI
            },
            Build {
                releases: ("2.12", "2.14.1"),
                cuda: CudaVersion::new(11, 8),
                targets: "35 50 60 70 75 p80",
                package: "tensorflow",
                python: "3.9 to 3.11",
                cudnn: Some(8),
                needs_toolkit: true,
                ..ON_PYPI
            },
        ],
        ..PLAIN
    },
    // From the code in its wheels on PyPI. The targets on its feeds are from
    // `build_linux_python_package.sh` in microsoft/onnxruntime, and its pull requests 26516 and 31992.
    Framework {
        name: "ONNX Runtime",
        module: "onnxruntime",
        distributions: &["onnxruntime", "onnxruntime-gpu"],
        cpu_builds: &["onnxruntime"],
        build_tool: BuildTool {
            variable: None,
            command: "./build.sh --use_cuda --build_wheel --cmake_extra_defines CMAKE_CUDA_ARCHITECTURES={sm}",
        },
        builds: &[
            Build {
                releases: ("1.28", "1.32.0"),
                cuda: CudaVersion::new(13, 0),
                targets: "75 80 86 89 90a 120a",
                package: "onnxruntime-gpu[cuda,cudnn]",
                python: "3.11 to 3.14",
                ..ON_PYPI
            },
            Build {
                releases: ("1.24", "1.26.0"),
                cuda: CudaVersion::new(12, 8),
                targets: "60 70 75 80 86 90a p90",
                package: "onnxruntime-gpu[cuda,cudnn]",
                python: "3.11 to 3.14",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("1.23", "1.23.2"),
                cuda: CudaVersion::new(12, 2),
                targets: "60 70 75 80 86 90a p90",
                package: "onnxruntime-gpu[cuda,cudnn]",
                python: "3.10 to 3.13",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("1.21.1", "1.22.0"),
                cuda: CudaVersion::new(12, 2),
                targets: "60 70 75 80 86 90 p90",
                package: "onnxruntime-gpu[cuda,cudnn]",
                python: "3.10 to 3.13",
                cudnn: Some(9),
                ..ON_PYPI
            },
            Build {
                releases: ("1.19.2", "1.20.2"),
                cuda: CudaVersion::new(12, 2),
                targets: "52 60 61 70 75 80 p80",
                package: "onnxruntime-gpu",
                python: "3.10 to 3.13",
                cudnn: Some(9),
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("1.17.1", "1.18.1"),
                cuda: CudaVersion::new(11, 8),
                targets: "52 60 61 70 75 80 p80",
                package: "onnxruntime-gpu",
                python: "3.8 to 3.12",
                cudnn: Some(8),
                also: &[("numpy", "1")],
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("1.27.1", "1.29.0"),
                cuda: CudaVersion::new(12, 8),
                targets: "60 70 75 80 86 90a",
                package: "onnxruntime-gpu",
                channel: WheelsOnly(
                    "https://aiinfra.pkgs.visualstudio.com/PublicPackages/_packaging/onnxruntime-cuda-12/pypi/simple/",
                ),
                python: "3.11 to 3.14",
                cudnn: Some(9),
                also: &[
                    ("nvidia-cuda-runtime-cu12", "12"),
                    ("nvidia-cuda-nvrtc-cu12", "12"),
                    ("nvidia-cublas-cu12", "12"),
                    ("nvidia-cufft-cu12", "11"),
                    ("nvidia-curand-cu12", "10"),
                ],
                ..ON_PYPI
            },
            Build {
                releases: ("1.26", "1.26.0"),
                cuda: CudaVersion::new(13, 0),
                targets: "75 80 86 89 90a 120a",
                package: "onnxruntime-gpu",
                channel: WheelsOnly(
                    "https://aiinfra.pkgs.visualstudio.com/PublicPackages/_packaging/onnxruntime-cuda-13/pypi/simple/",
                ),
                python: "3.11 to 3.14",
                cudnn: Some(9),
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("1.20.1", "1.20.1"),
                cuda: CudaVersion::new(11, 8),
                targets: "52 60 61 70 75 80 p80",
                package: "onnxruntime-gpu",
                channel: WheelsOnly(
                    "https://aiinfra.pkgs.visualstudio.com/PublicPackages/_packaging/onnxruntime-cuda-11/pypi/simple/",
                ),
                python: "3.10 to 3.13",
                cudnn: Some(8),
                needs_toolkit: true,
                ..ON_PYPI
            },
        ],
        ..PLAIN
    },
    // From the code in its wheels on PyPI, and `cmake/Utils.cmake` at the tags of dmlc/xgboost.
    Framework {
        name: "XGBoost",
        module: "xgboost",
        distributions: &["xgboost", "xgboost-*"],
        cpu_builds: &["xgboost", "xgboost-cpu"],
        builds: &[
            Build {
                releases: ("3.4", "3.5.0"),
                cuda: CudaVersion::new(13, 3),
                targets: "75 80 90 100 120 p120",
                package: "xgboost",
                python: "3.12 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("3.4", "3.4.1"),
                cuda: CudaVersion::new(12, 9),
                targets: "75 80 90 100 120 p120",
                package: "xgboost-cu12",
                python: "3.12 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("3.3", "3.3.0"),
                cuda: CudaVersion::new(12, 9),
                targets: "75 80 90 100 120 p120",
                package: "xgboost",
                python: "3.12 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("3.2", "3.2.0"),
                cuda: CudaVersion::new(12, 9),
                targets: "50 60 70 80 90 100 120 p120",
                package: "xgboost",
                python: "3.10 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("2.1.4", "3.1.3"),
                cuda: CudaVersion::new(12, 8),
                targets: "50 60 70 80 90 100 120 p120",
                package: "xgboost",
                python: "3.10 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("2.1", "2.1.3"),
                cuda: CudaVersion::new(12, 4),
                targets: "50 60 70 80 90",
                package: "xgboost",
                python: "3.8 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("1.7", "2.0.3"),
                cuda: CudaVersion::new(11, 8),
                targets: "50 60 70 80",
                package: "xgboost",
                python: "3.8 or newer",
                ..ON_PYPI
            },
        ],
        ..PLAIN
    },
    // From the code in its wheels on PyPI, and `install/cupy_builder/_compiler.py` in cupy/cupy.
    Framework {
        name: "CuPy",
        module: "cupy",
        distributions: &["cupy", "cupy-*"],
        compiles_at_run_time: true,
        build_tool: BuildTool {
            variable: Some(("CUPY_NVCC_GENERATE_CODE", "arch=compute_{ptx},code=sm_{sm}")),
            command: "{install} cupy",
        },
        builds: &[
            Build {
                releases: ("14.1", "14.2.0"),
                cuda: CudaVersion::new(13, 2),
                targets: "75 80 86 89 90 100f 120f p120",
                package: "cupy-cuda13x[ctk]",
                python: "3.10 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("14.0", "14.0.1"),
                cuda: CudaVersion::new(13, 0),
                targets: "75 80 86 89 90 100f 120f p120",
                package: "cupy-cuda13x[ctk]",
                python: "3.10 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("14.0", "14.3.0"),
                cuda: CudaVersion::new(12, 9),
                targets: "50 52 60 61 70 75 80 86 89 90 100f 120f p100",
                package: "cupy-cuda12x[ctk]",
                python: "3.11 or newer",
                ..ON_PYPI
            },
            Build {
                releases: ("13.6", "13.6.0"),
                cuda: CudaVersion::new(13, 0),
                targets: "75 80 86 89 90 100f 120f p120",
                package: "cupy-cuda13x",
                python: "3.9 to 3.13",
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("13.5", "13.6.0"),
                cuda: CudaVersion::new(12, 9),
                targets: "50 52 60 61 70 75 80 86 89 90 100f 120f p100",
                package: "cupy-cuda12x",
                python: "3.9 to 3.13",
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("13.4", "13.4.1"),
                cuda: CudaVersion::new(12, 8),
                targets: "50 52 60 61 70 75 80 86 89 90 100 120 p100",
                package: "cupy-cuda12x",
                python: "3.9 to 3.13",
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("13.3", "13.3.0"),
                cuda: CudaVersion::new(12, 6),
                targets: "50 52 60 61 70 75 80 86 89 90 p90",
                package: "cupy-cuda12x",
                python: "3.9 to 3.12",
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("13.1", "13.2.0"),
                cuda: CudaVersion::new(12, 4),
                targets: "50 52 60 61 70 75 80 86 89 90 p90",
                package: "cupy-cuda12x",
                python: "3.9 to 3.12",
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("13.0", "13.0.0"),
                cuda: CudaVersion::new(12, 2),
                targets: "50 52 60 61 70 75 80 86 89 90 p90",
                package: "cupy-cuda12x",
                python: "3.9 to 3.12",
                needs_toolkit: true,
                ..ON_PYPI
            },
            Build {
                releases: ("12.0", "13.6.0"),
                cuda: CudaVersion::new(11, 8),
                targets: "35 37 50 52 60 61 70 75 80 86 89 90 p90",
                package: "cupy-cuda11x",
                python: "3.9 to 3.13",
                needs_toolkit: true,
                ..ON_PYPI
            },
        ],
        ..PLAIN
    },
    // From the code in its wheel on PyPI. The script that builds the wheels on its own indexes is not
    // public. Their rows have the targets of `cmake/cuda.cmake` in PaddlePaddle/Paddle that are confirmed
    // by the installation guides of FastDeploy and PaddleOCR-VL, or by PaddlePaddle/PaddleX#4682.
    Framework {
        name: "PaddlePaddle",
        module: "paddle",
        distributions: &["paddlepaddle", "paddlepaddle-gpu"],
        cpu_builds: &["paddlepaddle"],
        build_tool: BuildTool {
            variable: None,
            command: "cmake -DWITH_GPU=ON -DCUDA_ARCH_NAME=Manual -DCUDA_ARCH_BIN={sm} ..",
        },
        builds: &[
            paddle(
                ("3.0", "3.3.1"),
                CudaVersion::new(12, 6),
                "70 75 80 86 89 90",
                "https://www.paddlepaddle.org.cn/packages/stable/cu126/",
            ),
            paddle(
                ("3.2.1", "3.3.1"),
                CudaVersion::new(12, 9),
                "75 80 86 89 90 120",
                "https://www.paddlepaddle.org.cn/packages/stable/cu129/",
            ),
            paddle(
                ("3.0", "3.2.0"),
                CudaVersion::new(11, 8),
                "61 70 75 80 86",
                "https://www.paddlepaddle.org.cn/packages/stable/cu118/",
            ),
            Build {
                releases: ("2.6", "2.6.2"),
                cuda: CudaVersion::new(11, 8),
                targets: "61 70 75 80 86",
                package: "paddlepaddle-gpu",
                python: "3.8 to 3.12",
                cudnn: Some(8),
                needs_toolkit: true,
                ..ON_PYPI
            },
        ],
        other_builds: Some("https://www.paddlepaddle.org.cn/packages/stable/"),
        ..PLAIN
    },
    // From the README of abetlen/llama-cpp-python. PyPI has only its source.
    Framework {
        name: "llama.cpp",
        module: "llama_cpp",
        distributions: &["llama-cpp-python"],
        cpu_builds: &["llama-cpp-python"],
        cuda_switch: Some(("CMAKE_ARGS", "-DGGML_CUDA=on")),
        build_tool: BuildTool {
            variable: Some(("CMAKE_ARGS", "-DGGML_CUDA=on -DCMAKE_CUDA_ARCHITECTURES={sm}")),
            command: "{install} --force-reinstall --no-deps --no-cache-dir llama-cpp-python",
        },
        ..PLAIN
    },
    // PyTorch refuses older GPUs with "Triton only supports devices of CUDA Capability >= 7.0", and
    // triton-lang/triton#161 gives the reason.
    Framework {
        name: "Triton",
        module: "triton",
        distributions: &["triton", "triton-*", "pytorch-triton"],
        least_capability: enforced(70, EVERY_RELEASE),
        compiles_at_run_time: true,
        ..PLAIN
    },
    Framework {
        name: "Numba's CUDA target",
        module: "numba_cuda",
        distributions: &["numba-cuda"],
        compiles_at_run_time: true,
        ..PLAIN
    },
    Framework {
        name: "PyCUDA",
        module: "pycuda",
        distributions: &["pycuda"],
        compiles_at_run_time: true,
        ..PLAIN
    },
    // From `ops/fmha/dispatch.py` and `flash3.py` in its wheels on PyPI. Until 0.0.33 they have no upper
    // limit for FlashAttention 3, which is built for Hopper (facebookresearch/xformers#1323).
    Framework {
        name: "xFormers",
        module: "xformers",
        distributions: &["xformers"],
        library_uses: &[
            LibraryUse {
                path: "_C_flashattention3",
                releases: ("0.0.29", "0.0.30"),
                gpus: 100..=u32::MAX,
                usage: Misused,
            },
            LibraryUse {
                path: "flash_attn_3/",
                releases: ("0.0.31", "0.0.32"),
                gpus: 100..=u32::MAX,
                usage: Misused,
            },
        ],
        build_tool: TORCH.build_tool,
        ..PLAIN
    },
    // The least capability is from its installation guide. Its wheels have machine code of
    // FlashAttention 3 for Hopper, and `get_flash_attn_version` in `fa_utils.py` prefers that there.
    Framework {
        name: "vLLM",
        module: "vllm",
        distributions: &["vllm"],
        least_capability: documented(70, EVERY_RELEASE),
        library_uses: &[LibraryUse {
            path: "_vllm_fa2_C",
            releases: EVERY_RELEASE,
            gpus: 90..=90,
            usage: Skipped,
        }],
        build_tool: TORCH.build_tool,
        ..PLAIN
    },
    // Its model runner raises "SGLang only supports sm75 and above".
    Framework {
        name: "SGLang",
        module: "sglang",
        distributions: &["sglang"],
        least_capability: enforced(75, ("0.3", "")),
        ..PLAIN
    },
    // `jit/core.py` in its wheel on PyPI raises "FlashInfer requires GPUs with sm75 or higher".
    Framework {
        name: "FlashInfer",
        module: "flashinfer",
        distributions: &["flashinfer-python"],
        compiles_at_run_time: true,
        least_capability: enforced(75, EVERY_RELEASE),
        ..PLAIN
    },
    // Version 2 raises "FlashAttention only supports Ampere GPUs or newer".
    Framework {
        name: "FlashAttention",
        module: "flash_attn",
        distributions: &["flash-attn"],
        least_capability: enforced(80, ("2", "")),
        build_tool: TORCH.build_tool,
        ..PLAIN
    },
    // From RAPIDS's support notice 34. cuDF refuses to be imported on an older GPU (rapidsai/cudf#15053).
    Framework {
        name: "RAPIDS",
        module: "cudf",
        distributions: &["cudf", "cudf-cu*", "cuml", "cuml-cu*", "cugraph", "cugraph-cu*"],
        least_capability: enforced(70, ("24.2", "")),
        ..PLAIN
    },
    // From `__init__.py` in its wheels on PyPI, which goes on without an extension that does not load.
    // Each extension serves one number format, and the rest runs on PyTorch's and Triton's kernels.
    Framework {
        name: "torchao",
        module: "torchao",
        distributions: &["torchao"],
        compiles_at_run_time: true,
        library_uses: &[LibraryUse {
            path: "torchao/_C",
            releases: EVERY_RELEASE,
            gpus: 0..=u32::MAX,
            usage: Skipped,
        }],
        build_tool: TORCH.build_tool,
        ..PLAIN
    },
];
