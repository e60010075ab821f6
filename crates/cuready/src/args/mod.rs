//! The command line. Help, completions and the man page all come from these types.

mod find;
mod scan;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, ValueHint};
use cuready_arch::{Driver, Gpu};
use cuready_diagnose::host::FailOn;
use cuready_diagnose::program::Verdict;
use cuready_index::{Python, System};

pub use self::find::{FindArgs, FixArgs, FleetArgs};
pub use self::scan::ScanArgs;

const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// Will this CUDA program run on this GPU? If not: the cause, the evidence and the fix.
#[derive(Parser)]
#[command(
    name = "cuready",
    version,
    override_usage = "cuready [OPTIONS] [TARGET]...\n       cuready <COMMAND>",
    after_help = "With no command, cuready runs `check`.\n\n\
        Exit status: 0 if nothing is wrong (warnings allowed), 1 for a finding of severity error, \
        2 for bad usage or an unreadable or damaged input."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    check: CheckArgs,
    /// Print JSON; short for --format json
    #[arg(long, global = true, conflicts_with = "format", display_order = 50)]
    json: bool,
    /// How to print the results [default: text]
    #[arg(long, global = true, display_order = 51)]
    format: Option<Format>,
    /// Show the facts and rules behind each finding, on standard error
    #[arg(long, global = true, display_order = 52)]
    verbose: bool,
}

/// A command, with the options that every command takes.
pub struct Invocation {
    pub command: Command,
    pub format: Format,
    pub is_verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a kernel on every GPU here, and judge the targets against those GPUs
    #[command(
        after_help = "Examples:\n  cuready\n  cuready check torch\n  cuready check --env --prove\n  cuready check ./my-program --require native\n  \
        cuready check --from snapshot.json\n  cuready check --format prometheus"
    )]
    Check(CheckArgs),
    /// List the GPU code in the targets and where it runs; needs no GPU
    #[command(
        after_help = "Examples:\n  cuready scan torch\n  cuready scan app.whl --gpu \"RTX 3060\" --driver 535\n  \
        cuready scan dist/*.whl --require native --gpu 7.5 --gpu 9.0 --gpu 12.0\n  \
        cuready scan pypi:torch==2.9.1 --with-deps --gpu \"GTX 1080\""
    )]
    Scan(ScanArgs),
    /// Write a copy of a program that runs on the GPU, if that can be done safely without its source
    #[command(after_help = "Examples:\n  cuready repair ./my-program -o my-program.repaired\n  \
        cuready repair app.whl --gpu a100 --driver 535 -o repaired/\n  \
        cuready repair kernels.ptx --gpu \"GTX 680\" --dry-run")]
    Repair(RepairArgs),
    /// Find the newest versions of Python packages that run together on the GPUs
    #[command(after_help = "Examples:\n  cuready find torch torchvision --gpu \"GTX 1080\"\n  \
        cuready find vllm --gpu T4 --gpu H100 --driver 550\n  \
        cuready find -r requirements.txt -o pins.txt")]
    Find(FindArgs),
    /// Print the least change that makes a Python environment run on the GPU, or make it
    #[command(after_help = "Examples:\n  cuready fix\n  cuready fix --apply\n  \
        cuready fix --env .venv --gpu V100 --driver 535")]
    Fix(FixArgs),
    /// Print every GPU's properties, and the peer-access matrix
    Devices(HostArgs),
    /// Show which libcuda and CUDA libraries would be loaded, and why; runs nothing
    #[command(
        after_help = "Examples:\n  cuready which\n  cuready which ./my-program\n  cuready which --pid 4100 --pid 4217"
    )]
    Which(WhichArgs),
    /// Save the facts about this host and the targets, to be judged or compared elsewhere
    #[command(after_help = "Example:\n  cuready snapshot torch -o snapshot.json")]
    Snapshot(SnapshotArgs),
    /// Show how snapshots differ, and which of many stand out
    #[command(
        after_help = "Examples:\n  cuready diff works.json fails.json\n  cuready diff snapshots/"
    )]
    Diff(DiffArgs),
    /// Say what a log means, or print the page for a cause or an error code
    #[command(after_help = "Examples:\n  cuready explain train.log\n  dmesg | cuready explain\n  \
        cuready explain --here train.log\n  cuready explain 802")]
    Explain(ExplainArgs),
    /// Run a command unchanged and, if CUDA fails in it, say why; exits as the command did
    #[command(
        after_help = "Examples:\n  cuready run -- python train.py\n  cuready run --report why.json -- ./my-program"
    )]
    Run(RunArgs),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
    /// Print the JSON Schema of the --json output
    Schema,
    #[command(name = cuready_host::probe::COMMAND, hide = true)]
    Probe { job: String },
    #[command(name = cuready_diagnose::runtime::COMMAND, hide = true)]
    Judge,
    #[command(name = "__modules", hide = true)]
    Modules { distributions: Vec<String> },
}

#[derive(Args, Default, PartialEq)]
pub struct CheckArgs {
    /// A file, folder, archive or URL, an installed Python package, pypi:NAME, conda:NAME, docker://REF, or - for standard input
    #[arg(value_name = "TARGET", value_hint = ValueHint::AnyPath)]
    pub targets: Vec<PathBuf>,
    /// Judge what this would install: a requirements.txt, pyproject.toml, uv.lock, pylock.toml or environment.yml
    #[arg(short = 'r', long = "requirements", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Make it an error for any target to get a worse verdict than this
    #[arg(long, value_name = "VERDICT")]
    pub require: Option<Require>,
    /// Judge every GPU package of a Python or conda environment: its folder or its python [default: the active one]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, conflicts_with = "from")]
    pub env: Option<Option<PathBuf>>,
    /// Also run each framework's smallest GPU job; with no TARGET, those of the whole environment
    #[arg(long, conflicts_with_all = ["passive", "from"])]
    pub prove: bool,
    /// Open no context and run no kernel [default for the prometheus and npd formats]
    #[arg(long)]
    pub passive: bool,
    /// Run kernels in the prometheus and npd formats too, on GPUs that no job is using
    #[arg(long, conflicts_with = "passive")]
    pub active: bool,
    /// Also test the memory, arithmetic and links of each GPU that no job is using; takes seconds
    #[arg(long, conflicts_with_all = ["passive", "from"])]
    pub deep: bool,
    /// Judge the node as for a scheduler, and make it an error to have fewer GPUs than this
    #[arg(long, value_name = "N")]
    pub expect_gpus: Option<usize>,
    /// Judge the node as for a scheduler, and make this cause an error of the node's; `warning` stands for all warnings
    #[arg(long, value_name = "CAUSE", value_delimiter = ',')]
    pub fail_on: Vec<FailOn>,
    /// Judge a saved snapshot instead of this host
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with_all = ["passive", "active", "root", "timeout"])]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub host: HostArgs,
    #[command(flatten)]
    pub index: IndexArgs,
}

#[derive(Args)]
pub struct SnapshotArgs {
    /// A file, folder or archive, or an installed Python package's name
    #[arg(value_name = "TARGET", value_hint = ValueHint::AnyPath)]
    pub targets: Vec<PathBuf>,
    /// Save every GPU package of a Python or conda environment: its folder or its python [default: the active one]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub env: Option<Option<PathBuf>>,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
    /// Keep the names of the user and the host, and the GPUs' UUIDs and serial numbers
    #[arg(long)]
    pub no_redact: bool,
    /// Open no context and run no kernel
    #[arg(long)]
    pub passive: bool,
    /// Also test the memory, arithmetic and links of each GPU that no job is using; takes seconds
    #[arg(long, conflicts_with = "passive")]
    pub deep: bool,
    #[command(flatten)]
    pub host: HostArgs,
}

#[derive(Args)]
pub struct WhichArgs {
    /// A program, a script or a library [default: any program started here]
    #[arg(value_hint = ValueHint::AnyPath)]
    pub program: Option<PathBuf>,
    /// A running process; with several, only what differs is shown
    #[arg(long = "pid", value_name = "N", conflicts_with = "program")]
    pub pids: Vec<u32>,
}

#[derive(Args)]
pub struct DiffArgs {
    /// Snapshot files, or folders of them
    #[arg(value_name = "SNAPSHOT", required = true, value_hint = ValueHint::AnyPath)]
    pub snapshots: Vec<PathBuf>,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// A log, a folder of logs, or - for standard input; or a cause's id, or an error's number or name [default: -]
    #[arg(value_name = "FILE", value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// The log is from this host: check it, to decide between the causes
    #[arg(long)]
    pub here: bool,
    /// The log is from the host in this snapshot
    #[arg(long, value_name = "SNAPSHOT", value_hint = ValueHint::FilePath, conflicts_with_all = ["here", "root", "timeout"])]
    pub from: Option<PathBuf>,
    #[command(flatten)]
    pub host: HostArgs,
}

#[derive(Args)]
pub struct RunArgs {
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    /// Write the JSON to this file, whatever the outcome
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub host: HostArgs,
}

#[derive(Args, Default, PartialEq)]
pub struct HostArgs {
    /// How long the driver may take before it counts as hung [default: 20; 4 for prometheus and npd; 120 with --deep]; with --prove, the jobs too [default: 180]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Read proc/, sys/, dev/, etc/, run/ and var/log/ under this folder instead of /
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub root: Option<PathBuf>,
}

#[derive(Args)]
pub struct RepairArgs {
    /// PTX, a fatbin, a program, a library, a jar or a wheel; it is never changed
    #[arg(value_hint = ValueHint::FilePath)]
    pub target: PathBuf,
    /// The file to write, or the folder to write it in under its own name
    #[arg(short, long, value_name = "OUT", required_unless_present = "dry_run", value_hint = ValueHint::AnyPath)]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub machine: MachineArgs,
    /// Work out and check the repair, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// What checks and compiles PTX: the path of a ptxas, `driver` or `none` [default: any ptxas that is installed, or the driver]
    #[arg(long, value_name = "WHICH", value_hint = ValueHint::ExecutablePath)]
    pub assembler: Option<PathBuf>,
}

#[derive(Args)]
pub struct MachineArgs {
    /// sm_86, 8.6, 86 or a name such as "RTX 3060" [default: this machine's]
    #[arg(long)]
    pub gpu: Option<Gpu>,
    /// 470.42.01, 470 or cuda11.4 [default: this machine's if it has such a GPU, else the newest]
    #[arg(long, value_name = "VERSION")]
    pub driver: Option<Driver>,
}

#[derive(Args, Default, PartialEq)]
pub struct IndexArgs {
    /// Also scan the CUDA libraries that a package from an index requires
    #[arg(long, display_order = 40)]
    pub with_deps: bool,
    // Not parsed here, where an error would repeat its password.
    /// The package index to ask [default: those of pip or uv]
    #[arg(long, value_name = "URL", display_order = 41, value_hint = ValueHint::Url)]
    pub index_url: Option<String>,
    /// Choose packages for this Python: 3.12, 3.14t or any [default: the active one]
    #[arg(long, value_name = "VERSION", display_order = 42)]
    pub python: Option<Python>,
    /// Choose packages and images for this system: aarch64, manylinux_2_28_x86_64, win_amd64, linux/arm64 [default: this one]
    #[arg(long, value_name = "TAG", display_order = 43)]
    pub platform: Option<System>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// For programs
    Json,
    /// For an issue or a job's summary
    Markdown,
    /// Metrics for a textfile collector (check)
    Prometheus,
    /// One line for Kubernetes' node-problem-detector (check)
    Npd,
    /// One line for a Slurm prolog or health check (check)
    Slurm,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Require {
    /// Machine code for the GPU
    Native,
    /// Machine code, or PTX that the driver can compile
    Jit,
}

impl From<Require> for Verdict {
    fn from(require: Require) -> Self {
        match require {
            Require::Native => Self::Native,
            Require::Jit => Self::Jit,
        }
    }
}

impl Format {
    /// Whether it is for a program that asks again every minute or so.
    pub fn is_monitor(self) -> bool {
        matches!(self, Self::Prometheus | Self::Npd)
    }

    /// Whether it is for a cluster's node, on which other people's jobs may be running.
    pub fn is_fleet(self) -> bool {
        self.is_monitor() || self == Self::Slurm
    }
}

/// Whether the format is slurm, even if the rest cannot be parsed.
pub fn asks_for_slurm(args: &[OsString]) -> bool {
    let args = args.split(|arg| arg == "--").next().unwrap_or_default();

    args.iter().any(|arg| arg == "--format=slurm")
        || args.windows(2).any(|pair| pair[0] == "--format" && pair[1] == "slurm")
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds =
        text.parse().ok().filter(|&seconds| seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or(format!("expected a number of seconds, above 0 and at most {MAX_TIMEOUT_SECONDS}"))
}

impl Cli {
    /// The error can also be a request for help or for the version.
    pub fn resolve(args: Vec<OsString>) -> Result<Invocation, clap::Error> {
        let cli = Self::try_parse_from(args)?;
        let conflict = |why: &str| Err(Self::command().error(ErrorKind::ArgumentConflict, why));
        if cli.command.is_some() && cli.check != CheckArgs::default() {
            return conflict("the command must come before its options");
        }
        let format = if cli.json { Format::Json } else { cli.format.unwrap_or(Format::Text) };
        let invocation = |command| Ok(Invocation { command, format, is_verbose: cli.verbose });
        match cli.command.unwrap_or(Command::Check(cli.check)) {
            Command::Check(args) if args.prove && format.is_fleet() => conflict(
                "--prove would run jobs on GPUs that others may be using, so it is not for that format",
            ),
            command @ Command::Check(_) => invocation(command),
            _ if format.is_fleet() => conflict("that format is only for `cuready check`"),
            Command::Explain(args) if !args.here && args.host != HostArgs::default() => {
                conflict("--timeout and --root are for --here")
            }
            command => invocation(command),
        }
    }
}
