//! Widely used compiled packages that hold no GPU code. Any other compiled wheel in a set is scanned,
//! whatever it is called, so this list only saves downloads.

const CPU_PACKAGES: &str = "aiohttp charset-normalizer contourpy cryptography fastrlock fonttools \
    grpcio h5py hf-xet kiwisolver libclang llvmlite markupsafe matplotlib ml-dtypes numba numpy \
    opencv-python opencv-python-headless optree pandas pillow polars-runtime-32 protobuf psutil pyarrow \
    pydantic-core pyyaml regex safetensors scikit-image scikit-learn scipy sentencepiece \
    tensorboard-data-server tiktoken tokenizers wrapt z3-solver";

/// Whether the package of this normalised name is known to hold no GPU code.
pub fn is_cpu_package(name: &str) -> bool {
    CPU_PACKAGES.split(' ').any(|known| known == name)
}
