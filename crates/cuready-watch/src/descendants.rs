//! Looks, now and then, at which files the program's processes have in their memory.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use cuready_loader::mappings;
use rustix::process::Pid;

use crate::inherited::Environment;
use crate::process::{Launch, Process};
use crate::procfs::{self, Stat};

/// The pause between looks grows from the first to the second while nothing changes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// Many failures come at once, so at first the looks follow each other closely.
const START: Duration = Duration::from_millis(200);
/// After that a pause is at least this many times as long as the look before it.
const PAUSE_PER_LOOK: u32 = 50;
/// Reading the memory map of a process that is stuck in the driver can block for good.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

/// How many ended processes are kept: the first that used CUDA, and the last that were not seen to.
const MAX_CUDA_PROCESSES: usize = 256;
const MAX_OTHER_PROCESSES: usize = 16;
/// A process that has used more processor time, in hundredths of a second, was looked at often.
const BRIEF_CPU_TIME: u64 = 5;

/// The thread that looks.
pub struct Descendants {
    running: Sender<()>,
    result: Receiver<Vec<Process>>,
}

impl Descendants {
    /// `others` are the processes that were there before the program.
    pub fn follow(program: Pid, others: HashSet<i32>) -> Self {
        let ((running, ended), (deliver, result)) = (mpsc::channel(), mpsc::channel());
        let live = HashMap::from([(program.as_raw_pid(), None)]);
        let tree = Tree { live, others, with_cuda: Vec::new(), without_cuda: VecDeque::new() };
        // Without the thread, only the files that the command's text leads to are known.
        let _ = thread::Builder::new().spawn(move || deliver.send(tree.follow(&ended)));
        Self { running, result }
    }

    pub fn finish(self) -> Vec<Process> {
        drop(self.running);
        self.result.recv_timeout(FINISH_TIMEOUT).unwrap_or_default()
    }
}

struct Tree {
    /// Each descendant, with what is known of its current program.
    live: HashMap<i32, Option<Observed>>,
    others: HashSet<i32>,
    with_cuda: Vec<Process>,
    without_cuda: VecDeque<Process>,
}

impl Tree {
    fn follow(mut self, ended: &Receiver<()>) -> Vec<Process> {
        let start = Instant::now();
        let mut last_change = start;
        loop {
            let look = Instant::now();
            if self.look_at_known() | self.find_new() {
                last_change = look;
            }
            let mut pause = (last_change.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if start.elapsed() > START {
                // On a busy machine a look can be interrupted, which says nothing of its cost.
                pause = pause.max((look.elapsed() * PAUSE_PER_LOOK).min(10 * LONGEST_PAUSE));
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

    /// Starts to follow the descendants that have appeared. Gives whether there were any.
    fn find_new(&mut self) -> bool {
        let all = procfs::pids();
        self.others.retain(|pid| all.contains(pid));
        let new =
            all.iter().filter(|pid| !self.others.contains(pid) && !self.live.contains_key(pid));
        let mut new: Vec<_> =
            new.filter_map(|pid| Some((*pid, Stat::of(*pid)?.parent()))).collect();
        let before = new.len();
        while let Some(at) = new.iter().position(|(_, parent)| self.live.contains_key(parent)) {
            let (pid, _) = new.swap_remove(at);
            self.live.insert(pid, None);
            self.look_at(pid);
        }
        self.others.extend(new.iter().map(|(pid, _)| *pid));
        new.len() < before
    }

    /// Whether anything has changed.
    fn look_at_known(&mut self) -> bool {
        let pids: Vec<_> = self.live.keys().copied().collect();
        pids.into_iter().fold(false, |has_changed, pid| self.look_at(pid) | has_changed)
    }

    fn look_at(&mut self, pid: i32) -> bool {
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
        let mut observed = observed.or_else(|| Observed::start(pid, program?));
        let has_changed = observed.as_mut().and_then(|known| known.update(pid, &stat));
        self.live.insert(pid, observed);
        has_changed.is_some()
    }

    fn retire(&mut self, observed: Option<Observed>) {
        let Some(Observed { process, .. }) = observed else { return };
        if !process.uses_cuda() {
            self.without_cuda.retain(|known| known.launch != process.launch);
            self.without_cuda.push_back(process);
            if self.without_cuda.len() > MAX_OTHER_PROCESSES {
                self.without_cuda.pop_front();
            }
        } else if let Some(twin) =
            self.with_cuda.iter_mut().find(|known| known.files == process.files)
        {
            twin.has_context |= process.has_context;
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
struct Observed {
    process: Process,
    /// The sizes of its memory when its map was last read. That takes milliseconds, and holds up
    /// the process's own changes to it, so it is read again only when they differ.
    sizes: Vec<String>,
    /// The paths that its map has shown, whether or not they were taken.
    paths: HashSet<String>,
}

impl Observed {
    fn start(pid: i32, program: String) -> Option<Self> {
        let words = procfs::text(pid, "cmdline").filter(|words| !words.is_empty())?;
        let variables = Environment::parse(&fs::read(format!("/proc/{pid}/environ")).ok()?);
        let launch = Launch::new(
            program,
            words.split('\0').skip(1),
            &variables.pairs().collect(),
            procfs::link(pid, "cwd")?,
        );
        // The process may have ended, or started another program, between those reads.
        (program_of(pid)? == launch.program).then_some(())?;
        let mut process = Process::of(launch);
        process.shares_our_files = is_same_here(pid, &process.launch.program);
        Some(Self { process, sizes: Vec::new(), paths: HashSet::new() })
    }

    /// `None` if nothing is new.
    fn update(&mut self, pid: i32, stat: &Stat) -> Option<()> {
        let process = &mut self.process;
        process.is_brief = stat.processor_time() < BRIEF_CPU_TIME;
        let status = procfs::text(pid, "status")?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let user = field("Uid:")?.split_whitespace().nth(1)?.parse().ok();
        process.is_ours &= user == Some(rustix::process::geteuid().as_raw());
        // Libraries add to the size of the code, and a context only to that of the whole.
        let awaits_context = !process.has_context && process.libcuda().is_some();
        let whole = field("VmSize:").filter(|_| awaits_context || field("VmLib:").is_none());
        let sizes: Vec<_> = field("VmLib:").into_iter().chain(whole).map(str::to_owned).collect();
        let maps = (sizes != self.sizes).then(|| procfs::text(pid, "maps"))??;
        (program_of(pid)? == process.launch.program).then_some(())?;
        self.sizes = sizes;
        let known = self.paths.len();
        // The loader fills the memory downwards, so this is roughly the order of loading.
        for mapping in mappings(&maps).rev() {
            process.has_context |= mapping.path == "/dev/nvidia-uvm";
            if mapping.is_code
                && self.paths.insert(mapping.path.to_owned())
                && is_same_here(pid, mapping.path)
            {
                process.files.insert(mapping.path.to_owned());
            }
        }
        (self.paths.len() > known).then_some(())
    }
}

/// Whether a path leads us to the file that it leads a process to. In a container it may not.
fn is_same_here(pid: i32, path: &str) -> bool {
    let identity = |path: &str| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let Some(ours) = identity(path) else { return false };
    // A process that has just ended has no root to look in.
    identity(&format!("/proc/{pid}/root{path}"))
        .map_or_else(|| procfs::link(pid, "root").is_none(), |theirs| theirs == ours)
}
