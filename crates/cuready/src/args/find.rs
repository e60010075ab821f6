//! The options of `cuready find` and `cuready fix`.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, ValueHint};
use cuready_arch::{Driver, Gpu};

use super::{IndexArgs, Require};

#[derive(Args)]
pub struct FindArgs {
    /// A package's name, perhaps with extras and a range: xgboost, "jax[cuda12]<0.7", conda:cupy
    #[arg(value_name = "PACKAGE", required_unless_present = "files")]
    pub packages: Vec<String>,
    /// A requirements.txt, pyproject.toml, uv.lock, pylock.toml or environment.yml; may be repeated
    #[arg(short = 'r', long = "requirements", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub fleet: FleetArgs,
    /// Write every package's version to this file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// Skip the releases that get a worse verdict than this
    #[arg(long, value_name = "VERDICT")]
    pub require: Option<Require>,
    /// Stop before downloading more than this
    #[arg(long, value_name = "SIZE", default_value = "8GB")]
    pub budget: ByteSize,
    /// Scan every release newer than the answer, even between two that fail in the same way
    #[arg(long)]
    pub exhaustive: bool,
    #[command(flatten)]
    pub index: IndexArgs,
}

#[derive(Args)]
pub struct FixArgs {
    /// A Python or conda environment: its folder or its python [default: the active one]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub env: Option<Option<PathBuf>>,
    #[command(flatten)]
    pub fleet: FleetArgs,
    /// Make the change, and undo it if it fails or does not help
    #[arg(long)]
    pub apply: bool,
    /// Do not ask first
    #[arg(short, long, requires = "apply")]
    pub yes: bool,
    /// Stop before downloading more than this to scan; what the installer downloads does not count
    #[arg(long, value_name = "SIZE", default_value = "8GB")]
    pub budget: ByteSize,
}

#[derive(Args)]
pub struct FleetArgs {
    /// sm_86, 8.6, 86 or a name such as "RTX 3060"; may be repeated [default: this machine's]
    #[arg(long = "gpu", value_name = "GPU")]
    pub gpus: Vec<Gpu>,
    /// 470.42.01, 470 or cuda11.4 [default: this machine's if it has those GPUs, else the newest]
    #[arg(long, value_name = "VERSION")]
    pub driver: Option<Driver>,
}
