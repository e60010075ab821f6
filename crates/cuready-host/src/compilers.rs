//! nvcc, the toolkit that `CUDA_HOME` names, and the host compiler that nvcc would call.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use cuready_arch::CudaVersion;
use cuready_loader::{Root, on_path};
use cuready_model::host::{HostCompiler, Nvcc, Toolkit};
use cuready_model::path::{folder_of, path_text};

use crate::{msvc, output_of, toolkit_search, variable};

const COMPILER_DEADLINE: Duration = Duration::from_secs(2);

fn version_text(program: &str, deadline: Instant) -> Option<String> {
    output_of(Command::new(program).arg("--version"), deadline)
}

/// The CUDA release of an nvcc or a ptxas, from its `--version`.
pub fn release_of(program: &str, deadline: Instant) -> Option<CudaVersion> {
    CudaVersion::parse(version_text(program, deadline)?.split_once("release ")?.1)
}

fn real_path(path: &str) -> Option<String> {
    Path::new(path).canonicalize().ok().map(path_text)
}

pub(crate) fn read(deadline: Instant) -> Toolkit {
    let deadline = deadline.min(Instant::now() + COMPILER_DEADLINE);
    let ask = |path: String| Some(Nvcc { version: release_of(&path, deadline)?, path });
    let nvcc = on_path("nvcc").and_then(ask);
    let home = toolkit_search::named_folder();
    let home_nvcc = home
        .as_ref()
        .map(|home| path_text(home.join(format!("bin/nvcc{}", env::consts::EXE_SUFFIX))))
        .and_then(|path| {
            nvcc.clone()
                .filter(|nvcc| real_path(&nvcc.path) == real_path(&path))
                .or_else(|| ask(path))
        });
    let used = nvcc.as_ref().or(home_nvcc.as_ref());
    let host_compiler = used.and_then(|nvcc| host_compiler(nvcc, deadline));
    let lacks_cl = cfg!(windows) && used.is_some() && host_compiler.is_none();
    Toolkit {
        home_exists: home.is_some_and(|home| home.is_dir()),
        host_compiler,
        unsearched_cl: lacks_cl.then(msvc::installed).flatten(),
        nvcc,
        home_nvcc,
    }
}

/// The C++ compiler that this nvcc would call.
fn host_compiler(nvcc: &Nvcc, deadline: Instant) -> Option<HostCompiler> {
    let real_nvcc = real_path(&nvcc.path)?;
    let bin = folder_of(&real_nvcc);
    let flags = ["NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS"].map(variable);
    let mut words = flags.iter().flatten().flat_map(|flags| flags.split([' ', '=']));
    let flagged = words.find(|word| matches!(*word, "-ccbin" | "--compiler-bindir"));
    let chosen = flagged.and(words.next()).map(str::to_owned);
    let chosen = chosen.or_else(|| variable("NVCC_CCBIN")).or_else(|| variable("CUDAHOSTCXX"));
    if cfg!(windows) {
        return msvc::called_by_nvcc(bin, chosen);
    }
    // nvcc looks in its own folder first. Debian's is a script, which adds a compiler that suits.
    let debian = (bin == "/usr/bin").then_some("/usr/lib/nvidia-cuda-toolkit/bin");
    let mut beside = debian.into_iter().chain([bin]).map(|folder| format!("{folder}/gcc"));
    let path = match chosen {
        Some(folder) if Path::new(&folder).is_dir() => format!("{folder}/gcc"),
        Some(path) if path.contains('/') => path,
        Some(name) => on_path(&name)?,
        None => beside.find(|path| Path::new(path).is_file()).or_else(|| on_path("gcc"))?,
    };
    let text = version_text(&path, deadline)?;
    let line = text.lines().next()?;
    let is_clang = line.contains("clang version");
    // `gcc (Debian 12.2.0-14) 12.2.0`: the packager's words come first.
    let rest = line
        .split_once(if is_clang { "clang version" } else { ") " })
        .map_or(line, |(_, rest)| rest);
    let major = rest.split_whitespace().find_map(|word| word.split('.').next()?.parse().ok())?;
    Some(HostCompiler { newest_allowed: newest_allowed(bin, is_clang), path, is_clang, major })
}

/// The highest major version of GCC or Clang that the toolkit's `host_config.h` accepts.
fn newest_allowed(bin: &str, is_clang: bool) -> Option<u32> {
    let target = format!("targets/{}-linux/include", env::consts::ARCH);
    let headers = ["include", &target].map(|folder| format!("{bin}/../{folder}/crt/host_config.h"));
    let text = headers.iter().find_map(|path| Root::default().text(path))?;
    let test = if is_clang { "__clang_major__ >= " } else { "#if __GNUC__ > " };
    // Clang's limits for other systems, such as Horizon, come before the block for Linux.
    let block = text.split_once("#if defined(__clang__)").filter(|_| is_clang);
    let text = block.map_or(&*text, |(_, rest)| rest);
    let digits = text.split_once(test)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<u32>().ok()?.checked_sub(is_clang.into())
}
