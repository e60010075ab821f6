//! Finds an NVRTC that can build for a GPU, and compiles CUDA C with it.

use std::ffi::OsStr;
use std::path::PathBuf;

use cuready_arch::{Capability, CudaVersion};
use cuready_cache::KERNELS;
use cuready_driver::Nvrtc;

use super::Digest;
use crate::error::refuse;
use crate::{Cause, Finding, Result, toolkit};

const SONAMES: [&str; 8] = ["13", "12", "11.2", "11.1", "11.0", "10.2", "10.1", "10.0"];

/// The newest target that both the toolkit and the GPU know.
fn target(version: CudaVersion, gpu: Capability) -> Option<Capability> {
    Capability::known()
        .filter(|it| *it <= gpu && (*it == gpu || !it.is_tegra()))
        .filter(|&it| toolkit::builds_for(version, it))
        .last()
}

fn find(name: &str, gpu: Capability, folders: &[PathBuf]) -> Result<(Nvrtc, Capability)> {
    let mut unsuited = Vec::new();
    let files = toolkit::files("libnvrtc", folders.iter().cloned().chain(toolkit::folders()));
    for path in toolkit::sonames("libnvrtc", &SONAMES).chain(files) {
        let Ok(nvrtc) = Nvrtc::load(path.as_os_str()) else { continue };
        let Ok(version) = nvrtc.version() else { continue };
        let Some(target) = target(version, gpu) else {
            unsuited.push(format!("{} is from CUDA {version}", path.display()));
            continue;
        };
        // NVRTC opens this by name, and does not always look beside itself.
        let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{version}"));
        let _ = Nvrtc::load(OsStr::new(&builtins));
        return Ok((nvrtc, target));
    }
    let finding = match (unsuited.is_empty(), gpu.last_toolkit()) {
        (true, _) => Finding::new(
            Cause::LibraryMissing,
            format!("{name} is CUDA C, and NVRTC is not installed"),
        )
        .evidence(["libnvrtc is not on the loader's path, nor under CUDA_HOME or /usr/local/cuda"]),
        _ => Finding::new(
            Cause::ToolkitWrongForGpu,
            format!("no NVRTC here can compile {name} for {gpu}"),
        )
        .evidence(unsuited),
    };
    let finding = match gpu.last_toolkit() {
        Some(last) if last.major < 11 => {
            finding.advice(format!("Install a CUDA toolkit up to {last}"))
        }
        last => {
            let major = last.map_or(12, |it| it.major);
            finding.fix(
                "Install one that knows this GPU",
                format!("pip install nvidia-cuda-nvrtc-cu{major}"),
            )
        }
    };
    Err(finding.advice("Or compile it elsewhere with `nvcc -ptx`, and load the PTX").into())
}

/// Gives the PTX.
pub fn compile(
    (name, digest): (&str, Digest),
    text: &str,
    options: &[String],
    gpu: Capability,
    folders: &[PathBuf],
) -> Result<Vec<u8>> {
    // A header can change while the source does not.
    let has_header = text.contains("include") || options.iter().any(|it| it.contains("-include"));
    let key =
        (!has_header).then(|| cuready_cache::digest(&[b"nvrtc", &digest, &gpu.0.to_le_bytes()]));
    if let Some(ptx) = key.as_ref().and_then(|key| KERNELS.get(key)) {
        return Ok(ptx);
    }
    let (nvrtc, target) = find(name, gpu, folders)?;
    match nvrtc.compile(name, text, target, options) {
        Ok(ptx) => {
            key.inspect(|key| KERNELS.put(key, &ptx));
            Ok(ptx)
        }
        Err(log) => {
            let lines: Vec<_> = log.lines().filter(|it| it.contains("error")).take(5).collect();
            let said = if lines.is_empty() { log.trim().to_owned() } else { lines.join("; ") };
            refuse!("{name} does not compile: {said}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_is_the_newest_that_toolkit_and_gpu_share() {
        let chosen = |major, minor, gpu| {
            target(CudaVersion::new(major, minor), Capability(gpu)).map(|it| it.0)
        };
        assert_eq!(chosen(12, 9, 90), Some(90));
        assert_eq!(chosen(11, 4, 90), Some(86));
        assert_eq!(chosen(10, 2, 30), Some(30));
        assert_eq!(chosen(13, 0, 61), None);
    }
}
