//! Samples `/proc` repeatedly, to learn which files the program and its descendants have loaded.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use cuready_loader::mappings;
use rustix::process::Pid;

use super::inherited::EnvironmentBlock;
use super::procfs::{self, Stat};
use crate::process::{Invocation, Process};

/// The pause between samples grows from the first to the second while nothing changes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Many programs fail right at their start, so for this long the cost of sampling is not limited.
const START_UP: Duration = Duration::from_millis(200);
/// After [`START_UP`], a pause is at least this many times as long as the sample before it took.
const PAUSE_PER_SAMPLE: u32 = 50;
/// Reading the memory map of a process that is stuck in the driver can block for good.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

/// How many ended processes are kept: the first that used CUDA, and the last that were not seen to.
const MAX_CUDA_PROCESSES: usize = 256;
const MAX_OTHER_PROCESSES: usize = 16;
/// A process that has used less processor time than this, in hundredths of a second, may have loaded
/// libraries that no sample saw.
const SHORT_LIVED_CPU_TIME: u64 = 5;

/// The thread that takes the samples.
pub struct Descendants {
    running: Sender<()>,
    result: Receiver<Vec<Process>>,
}

impl Descendants {
    /// `unrelated` are the processes that were there before the program.
    pub fn follow(program: Pid, unrelated: HashSet<i32>) -> Self {
        let ((running, ended), (deliver, result)) = (mpsc::channel(), mpsc::channel());
        let live = HashMap::from([(program.as_raw_pid(), None)]);
        let tree =
            ProcessTree { live, unrelated, with_cuda: Vec::new(), without_cuda: VecDeque::new() };
        // Without the thread, only the files that the command's text leads to are known.
        let _ = thread::Builder::new().spawn(move || deliver.send(tree.follow(&ended)));
        Self { running, result }
    }

    pub fn finish(self) -> Vec<Process> {
        drop(self.running);
        self.result.recv_timeout(FINISH_TIMEOUT).unwrap_or_default()
    }
}

struct ProcessTree {
    /// Each descendant, with what is known of its current program.
    live: HashMap<i32, Option<LiveProcess>>,
    unrelated: HashSet<i32>,
    with_cuda: Vec<Process>,
    without_cuda: VecDeque<Process>,
}

impl ProcessTree {
    fn follow(mut self, ended: &Receiver<()>) -> Vec<Process> {
        let start = Instant::now();
        let mut last_change = start;
        loop {
            let sampled_at = Instant::now();
            if self.sample_known() | self.find_new() {
                last_change = sampled_at;
            }
            let mut pause = (last_change.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if start.elapsed() > START_UP {
                // The pause is capped, because on a busy machine a cheap sample can take long too.
                pause =
                    pause.max((sampled_at.elapsed() * PAUSE_PER_SAMPLE).min(10 * LONGEST_PAUSE));
            }
            if ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        let mut live: Vec<_> = std::mem::take(&mut self.live).into_iter().collect();
        live.sort_by_key(|(pid, _)| *pid);
        live.into_iter().for_each(|(_, observed)| self.retire(observed));
        self.with_cuda.into_iter().chain(self.without_cuda).collect()
    }

    /// Starts to follow the descendants that have appeared. Returns whether there were any.
    fn find_new(&mut self) -> bool {
        let all = procfs::pids();
        self.unrelated.retain(|pid| all.contains(pid));
        let new =
            all.iter().filter(|pid| !self.unrelated.contains(pid) && !self.live.contains_key(pid));
        let mut new: Vec<_> =
            new.filter_map(|pid| Some((*pid, Stat::of(*pid)?.parent()))).collect();
        let before = new.len();
        while let Some(at) = new.iter().position(|(_, parent)| self.live.contains_key(parent)) {
            let (pid, _) = new.swap_remove(at);
            self.live.insert(pid, None);
            self.sample(pid);
        }
        self.unrelated.extend(new.iter().map(|(pid, _)| *pid));
        new.len() < before
    }

    /// Samples each known descendant, and returns whether anything has changed.
    fn sample_known(&mut self) -> bool {
        let pids: Vec<_> = self.live.keys().copied().collect();
        pids.into_iter().fold(false, |has_changed, pid| self.sample(pid) | has_changed)
    }

    fn sample(&mut self, pid: i32) -> bool {
        let mut observed = self.live.remove(&pid).flatten();
        let Some(stat) = Stat::of(pid) else {
            self.retire(observed);
            return true;
        };
        let program = program_of(pid);
        if let (Some(known), Some(current)) = (&observed, &program)
            && known.process.program() != current
        {
            self.retire(observed.take());
        }
        let mut observed = observed.or_else(|| LiveProcess::start(pid, program?));
        let has_changed = observed.as_mut().and_then(|known| known.update(pid, &stat));
        self.live.insert(pid, observed);
        has_changed.is_some()
    }

    fn retire(&mut self, observed: Option<LiveProcess>) {
        let Some(LiveProcess { process, .. }) = observed else { return };
        if !process.uses_cuda() {
            self.without_cuda.retain(|known| known.invocation != process.invocation);
            self.without_cuda.push_back(process);
            if self.without_cuda.len() > MAX_OTHER_PROCESSES {
                self.without_cuda.pop_front();
            }
        } else if let Some(duplicate) =
            self.with_cuda.iter_mut().find(|known| known.files == process.files)
        {
            duplicate.has_context |= process.has_context;
        } else if self.with_cuda.len() < MAX_CUDA_PROCESSES {
            self.with_cuda.push(process);
        }
    }
}

fn program_of(pid: i32) -> Option<String> {
    let path = procfs::link(pid, "exe")?;
    Some(path.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}

/// A program that a live process runs.
struct LiveProcess {
    process: Process,
    /// The sizes of the process's memory when its map was last read. Reading the map takes
    /// milliseconds and blocks the process's own `mmap` calls, so it is repeated only if they change.
    sizes: Vec<String>,
    /// The paths that the map has shown, including those that were not added to the process's files.
    paths: HashSet<String>,
}

impl LiveProcess {
    fn start(pid: i32, program: String) -> Option<Self> {
        let words = procfs::text(pid, "cmdline").filter(|words| !words.is_empty())?;
        let variables = EnvironmentBlock::parse(&fs::read(format!("/proc/{pid}/environ")).ok()?);
        let invocation = Invocation::new(
            program,
            words.split('\0').skip(1),
            &variables.pairs().collect(),
            procfs::link(pid, "cwd")?,
        );
        // The process may have ended, or started another program, between those reads.
        (program_of(pid)? == invocation.program).then_some(())?;
        let mut process = Process::of(invocation);
        process.shares_our_files = is_same_file_for_us(pid, &process.invocation.program);
        Some(Self { process, sizes: Vec::new(), paths: HashSet::new() })
    }

    /// Adds the files that the process has loaded since the last sample. `None` if there are none.
    fn update(&mut self, pid: i32, stat: &Stat) -> Option<()> {
        let process = &mut self.process;
        process.is_short_lived = stat.processor_time() < SHORT_LIVED_CPU_TIME;
        let status = procfs::text(pid, "status")?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let user = field("Uid:")?.split_whitespace().nth(1)?.parse().ok();
        process.is_ours &= user == Some(rustix::process::geteuid().as_raw());
        // A new library changes `VmLib`, but a CUDA context changes only `VmSize`.
        let awaits_context = !process.has_context && process.libcuda().is_some();
        let whole = field("VmSize:").filter(|_| awaits_context || field("VmLib:").is_none());
        let sizes: Vec<_> = field("VmLib:").into_iter().chain(whole).map(str::to_owned).collect();
        let maps = (sizes != self.sizes).then(|| procfs::text(pid, "maps"))??;
        (program_of(pid)? == process.invocation.program).then_some(())?;
        self.sizes = sizes;
        let known = self.paths.len();
        // The loader fills the memory downwards, so this is roughly the order of loading.
        for mapping in mappings(&maps).rev() {
            process.has_context |= mapping.path == "/dev/nvidia-uvm";
            if mapping.is_code
                && self.paths.insert(mapping.path.to_owned())
                && is_same_file_for_us(pid, mapping.path)
            {
                process.files.insert(mapping.path.to_owned());
            }
        }
        (self.paths.len() > known).then_some(())
    }
}

/// Whether a path names the same file for cuready as for the process, which may be in a container.
fn is_same_file_for_us(pid: i32, path: &str) -> bool {
    let identity = |path: &str| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let Some(ours) = identity(path) else { return false };
    // A process that has just ended has no root to look in.
    identity(&format!("/proc/{pid}/root{path}"))
        .map_or_else(|| procfs::link(pid, "root").is_none(), |theirs| theirs == ours)
}
