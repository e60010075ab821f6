//! One entry for each of NVIDIA's libraries.
//!
//! Sonames and folders are from NVIDIA's `cuda-pathfinder` package (1.10.2, and 1.1.0 for CUDA 11) and
//! from the file lists of the wheels on PyPI. The versions that each package has are from PyPI's and
//! conda-forge's indexes, as of December 2026.

use super::Library;
use super::Origin::{Accessory, Driver, Separate, Toolkit};
use crate::frameworks::BuildTool;

/// What an entry has unless it says otherwise.
const ACCESSORY: Library = Library {
    name: "",
    stems: &[],
    origin: Accessory,
    is_essential: false,
    pypi: None,
    folder: None,
    old_folder: None,
    conda: None,
    build_tool: None,
    last_before_turing: None,
};

/// cuDNN, which frameworks depend on without saying which version suits the GPU.
pub const CUDNN: Library = Library {
    name: "cuDNN",
    stems: &["cudnn"],
    origin: Separate(&[(8, &[11, 12]), (9, &[11, 12, 13])]),
    is_essential: true,
    pypi: Some("nvidia-cudnn"),
    folder: Some("nvidia/cudnn/lib"),
    conda: Some("cudnn"),
    // NVIDIA's support matrix for 9.11, as reported in immich-app/immich#23110.
    last_before_turing: Some("9.10"),
    ..ACCESSORY
};

/// Every library.
pub const LIBRARIES: &[Library] = &[
    Library {
        name: "the driver",
        stems: &[
            "cuda.so",
            "nvidia-ml.so",
            "nvidia-ptxjitcompiler.so",
            "nvidia-nvvm.so",
            "nvcuda.dll",
            "nvml.dll",
        ],
        origin: Driver,
        ..ACCESSORY
    },
    Library {
        name: "the driver's graphics, video and debugger libraries",
        stems: &["nvidia-", "nvcuvid", "nvoptix", "cudadebugger"],
        ..ACCESSORY
    },
    Library {
        name: "the profilers' libraries",
        stems: &["checkpoint", "nvperf", "pcsamplingutil"],
        ..ACCESSORY
    },
    Library {
        name: "the toolkit's static libraries",
        stems: &["cudadevrt", "nvptxcompiler"],
        ..ACCESSORY
    },
    Library {
        name: "the CUDA runtime",
        stems: &["cudart"],
        origin: Toolkit([Some(11), Some(12), Some(13)]),
        pypi: Some("nvidia-cuda-runtime"),
        folder: Some("nvidia/cuda_runtime/lib"),
        conda: Some("cuda-cudart"),
        ..ACCESSORY
    },
    Library {
        name: "cuBLAS",
        stems: &["cublas", "nvblas"],
        origin: Toolkit([Some(11), Some(12), Some(13)]),
        is_essential: true,
        pypi: Some("nvidia-cublas"),
        folder: Some("nvidia/cublas/lib"),
        conda: Some("libcublas"),
        ..ACCESSORY
    },
    Library {
        name: "cuFFT",
        stems: &["cufft"],
        origin: Toolkit([Some(10), Some(11), Some(12)]),
        is_essential: true,
        pypi: Some("nvidia-cufft"),
        folder: Some("nvidia/cufft/lib"),
        conda: Some("libcufft"),
        ..ACCESSORY
    },
    Library {
        name: "cuRAND",
        stems: &["curand"],
        origin: Toolkit([Some(10), Some(10), Some(10)]),
        is_essential: true,
        pypi: Some("nvidia-curand"),
        folder: Some("nvidia/curand/lib"),
        conda: Some("libcurand"),
        ..ACCESSORY
    },
    Library {
        name: "cuSOLVER",
        stems: &["cusolver"],
        origin: Toolkit([Some(11), Some(11), Some(12)]),
        is_essential: true,
        pypi: Some("nvidia-cusolver"),
        folder: Some("nvidia/cusolver/lib"),
        conda: Some("libcusolver"),
        ..ACCESSORY
    },
    Library {
        name: "cuSOLVERMg",
        stems: &["cusolverMg"],
        origin: Toolkit([Some(11), Some(11), Some(12)]),
        pypi: Some("nvidia-cusolver"),
        folder: Some("nvidia/cusolver/lib"),
        conda: Some("libcusolver"),
        ..ACCESSORY
    },
    Library {
        name: "cuSPARSE",
        stems: &["cusparse"],
        origin: Toolkit([Some(11), Some(12), Some(12)]),
        is_essential: true,
        pypi: Some("nvidia-cusparse"),
        folder: Some("nvidia/cusparse/lib"),
        conda: Some("libcusparse"),
        ..ACCESSORY
    },
    Library {
        name: "NPP",
        stems: &["npp"],
        origin: Toolkit([Some(11), Some(12), Some(13)]),
        is_essential: true,
        pypi: Some("nvidia-npp"),
        folder: Some("nvidia/npp/lib"),
        conda: Some("libnpp"),
        ..ACCESSORY
    },
    Library {
        name: "NVRTC",
        stems: &["nvrtc"],
        origin: Toolkit([Some(11), Some(12), Some(13)]),
        pypi: Some("nvidia-cuda-nvrtc"),
        folder: Some("nvidia/cuda_nvrtc/lib"),
        conda: Some("cuda-nvrtc"),
        ..ACCESSORY
    },
    Library {
        name: "nvJitLink",
        stems: &["nvJitLink"],
        origin: Toolkit([None, Some(12), Some(13)]),
        pypi: Some("nvidia-nvjitlink"),
        folder: Some("nvidia/nvjitlink/lib"),
        conda: Some("libnvjitlink"),
        ..ACCESSORY
    },
    Library {
        name: "nvFatbin",
        stems: &["nvfatbin"],
        origin: Toolkit([None, Some(12), Some(13)]),
        pypi: Some("nvidia-nvfatbin"),
        folder: Some("nvidia/nvfatbin/lib"),
        conda: Some("libnvfatbin"),
        ..ACCESSORY
    },
    Library {
        name: "CUPTI",
        stems: &["cupti"],
        origin: Toolkit([Some(11), Some(12), Some(13)]),
        pypi: Some("nvidia-cuda-cupti"),
        folder: Some("nvidia/cuda_cupti/lib"),
        conda: Some("cuda-cupti"),
        ..ACCESSORY
    },
    Library {
        name: "cuFile",
        stems: &["cufile"],
        origin: Toolkit([None, Some(0), Some(0)]),
        pypi: Some("nvidia-cufile"),
        folder: Some("nvidia/cufile/lib"),
        conda: Some("libcufile"),
        ..ACCESSORY
    },
    Library {
        name: "nvJPEG",
        stems: &["nvjpeg"],
        origin: Toolkit([Some(11), Some(12), Some(13)]),
        pypi: Some("nvidia-nvjpeg"),
        folder: Some("nvidia/nvjpeg/lib"),
        conda: Some("libnvjpeg"),
        ..ACCESSORY
    },
    // The wheels for CUDA 11 and 12 have it only as `libnvvm.so`, which the loader does not take for its soname.
    Library {
        name: "NVVM",
        stems: &["nvvm"],
        origin: Toolkit([Some(4), Some(4), Some(4)]),
        ..ACCESSORY
    },
    // CUDA 12.9 dropped it, so the newest package for CUDA 12 does not have it.
    Library {
        name: "NVTX",
        stems: &["nvToolsExt"],
        origin: Toolkit([Some(1), None, None]),
        pypi: Some("nvidia-nvtx"),
        folder: Some("nvidia/nvtx/lib"),
        ..ACCESSORY
    },
    CUDNN,
    Library {
        name: "NCCL",
        stems: &["nccl"],
        origin: Separate(&[(2, &[11, 12, 13])]),
        is_essential: true,
        pypi: Some("nvidia-nccl"),
        folder: Some("nvidia/nccl/lib"),
        conda: Some("nccl"),
        build_tool: Some(BuildTool {
            variable: None,
            command: "make src.build NVCC_GENCODE=-gencode=arch=compute_{ptx},code=sm_{sm}",
        }),
        ..ACCESSORY
    },
    // Transformer Engine's wheel bundles it for Hopper and later GPUs, and PyTorch links it without requiring it.
    Library { name: "NCCL's expert-parallel library", stems: &["nccl_ep"], ..ACCESSORY },
    // Its folder, like that of cuDSS, differs between versions.
    Library {
        name: "cuSPARSELt",
        stems: &["cusparseLt"],
        origin: Separate(&[(0, &[12, 13])]),
        pypi: Some("nvidia-cusparselt"),
        old_folder: Some("cusparselt/lib"),
        conda: Some("cusparselt"),
        ..ACCESSORY
    },
    Library {
        name: "cuTENSOR",
        stems: &["cutensor"],
        origin: Separate(&[(1, &[11, 12]), (2, &[11, 12, 13])]),
        is_essential: true,
        pypi: Some("cutensor"),
        folder: Some("cutensor/lib"),
        conda: Some("cutensor"),
        ..ACCESSORY
    },
    Library {
        name: "cuDSS",
        stems: &["cudss"],
        origin: Separate(&[(0, &[12, 13]), (1, &[12, 13])]),
        is_essential: true,
        pypi: Some("nvidia-cudss"),
        conda: Some("libcudss"),
        ..ACCESSORY
    },
    Library {
        name: "TensorRT",
        stems: &["nvinfer", "nvonnxparser"],
        origin: Separate(&[(10, &[11, 12, 13]), (11, &[12, 13])]),
        is_essential: true,
        pypi: Some("tensorrt"),
        folder: Some("tensorrt_libs"),
        ..ACCESSORY
    },
    Library {
        name: "NVSHMEM",
        stems: &["nvshmem_host"],
        origin: Separate(&[(3, &[11, 12, 13])]),
        pypi: Some("nvidia-nvshmem"),
        folder: Some("nvidia/nvshmem/lib"),
        conda: Some("libnvshmem3"),
        ..ACCESSORY
    },
    Library { name: "NVSHMEM's device library and plug-ins", stems: &["nvshmem"], ..ACCESSORY },
    Library {
        name: "nvCOMP",
        stems: &["nvcomp"],
        origin: Separate(&[(5, &[12, 13]), (6, &[12, 13])]),
        pypi: Some("nvidia-libnvcomp"),
        folder: Some("nvidia/libnvcomp/lib64"),
        conda: Some("libnvcomp"),
        ..ACCESSORY
    },
    Library {
        name: "nvJPEG2000",
        stems: &["nvjpeg2k"],
        origin: Separate(&[(0, &[11, 12, 13])]),
        pypi: Some("nvidia-nvjpeg2k"),
        folder: Some("nvidia/nvjpeg2k/lib"),
        conda: Some("libnvjpeg2k0"),
        ..ACCESSORY
    },
    Library {
        name: "cuStateVec",
        stems: &["custatevec"],
        origin: Separate(&[(1, &[11, 12, 13])]),
        is_essential: true,
        pypi: Some("custatevec"),
        folder: Some("cuquantum/lib"),
        conda: Some("custatevec"),
        ..ACCESSORY
    },
    Library {
        name: "cuTensorNet",
        stems: &["cutensornet"],
        origin: Separate(&[(2, &[11, 12, 13])]),
        is_essential: true,
        pypi: Some("cutensornet"),
        folder: Some("cuquantum/lib"),
        ..ACCESSORY
    },
];
