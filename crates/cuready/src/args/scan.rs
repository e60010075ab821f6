//! The options of `cuready scan`.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueHint};
use cuready_arch::{Driver, Gpu, GpuError};
use cuready_diagnose::shipping::Glob;

use super::{IndexArgs, Require};

#[derive(Args)]
pub struct ScanArgs {
    /// A file, folder, archive or URL, an installed Python package, pypi:NAME, conda:NAME, docker://REF, or - for standard input
    #[arg(value_name = "TARGET", required_unless_present = "files", value_hint = ValueHint::AnyPath)]
    pub targets: Vec<PathBuf>,
    /// Judge what this would install: a requirements.txt, pyproject.toml, uv.lock, pylock.toml or environment.yml
    #[arg(short = 'r', long = "requirements", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Judge for this GPU: sm_86, 8.6, 86 or a name such as "RTX 3060"; may be repeated
    #[arg(long = "gpu", value_name = "GPU")]
    pub gpus: Vec<TypedGpu>,
    /// Judge for this driver: 470.42.01, 470 or cuda11.4 [default: the newest for each GPU]
    #[arg(long, value_name = "VERSION")]
    pub driver: Option<Driver>,
    /// Make it an error for any target to get a worse verdict than this
    #[arg(long, value_name = "VERDICT", requires = "gpus")]
    pub require: Option<Require>,
    /// Make it an error for a GPU to be served worse than by OLD: a TARGET, or a saved scan --json
    #[arg(long, value_name = "OLD", value_hint = ValueHint::AnyPath)]
    pub baseline: Option<PathBuf>,
    /// Leave out the libraries whose name, path or folder matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<Glob>,
    /// Show the bytes for each GPU target and library, and what dropping a target would do
    #[arg(long)]
    pub sizes: bool,
    #[command(flatten)]
    pub index: IndexArgs,
}

/// A GPU, with the text that named it, which heads its column.
#[derive(Clone)]
pub struct TypedGpu {
    pub text: String,
    pub gpu: Gpu,
}

impl FromStr for TypedGpu {
    type Err = GpuError;

    fn from_str(text: &str) -> Result<Self, GpuError> {
        Ok(Self { text: text.trim().to_owned(), gpu: text.parse()? })
    }
}
