//! Runs Python scripts in child processes, side by side and under one deadline.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZero;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use cuready_catalogue::stack::jobs::RUNNER;
use cuready_model::job::{Ending, JobResult, PlannedJob};
use cuready_os::{Group, signal_of};

const POLL: Duration = Duration::from_millis(5);
/// Only the end of a job's output is kept.
const MAX_OUTPUT: u64 = 1 << 20;
/// Each gets an empty folder. A kernel from an earlier run would hide a missing compiler, and the
/// user's caches are left as they were.
const CACHES: [&str; 4] =
    ["TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR", "TMPDIR"];
/// The jobs share the GPU with each other, and perhaps with the user's work, so none may reserve its
/// memory. And one kernel needs no pool of compilers.
const SMALL_FOOTPRINT: [(&str, &str); 3] = [
    ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
    ("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
    ("TORCHINDUCTOR_COMPILE_THREADS", "1"),
];

/// How many jobs can run at once without slowing each other much.
pub fn usual_width() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get).max(4)
}

/// Runs the jobs, `width` at a time. The results are in the order of the jobs.
pub fn run(
    python: &str,
    jobs: &[PlannedJob],
    width: usize,
    deadline: Instant,
) -> io::Result<Vec<JobResult>> {
    let folder = tempfile::Builder::new().prefix("cuready-jobs-").tempdir()?;
    fs::write(folder.path().join("runner.py"), RUNNER)?;
    let late = JobResult { ending: Ending::Late, output: String::new(), seconds: 0.0 };
    let mut results = vec![late; jobs.len()];
    let (mut waiting, mut running) = (jobs.iter().enumerate(), Vec::new());
    loop {
        let is_late = Instant::now() >= deadline;
        let room = if is_late { 0 } else { width - running.len() };
        for (index, job) in waiting.by_ref().take(room) {
            running.push((index, Running::start(python, job, folder.path(), index)?));
        }
        if running.is_empty() {
            return Ok(results);
        }
        thread::sleep(POLL);
        for at in (0..running.len()).rev() {
            let ending = match running[at].1.group.child.try_wait()? {
                Some(status) => {
                    signal_of(status).map(Ending::Signal).or(status.code().map(Ending::Exit))
                }
                None => is_late.then_some(Ending::Late),
            };
            if let Some(ending) = ending {
                let (index, job) = running.swap_remove(at);
                results[index] = job.finish(ending)?;
            }
        }
    }
}

struct Running {
    /// Its standard input stays open for as long as cuready lives, which is how the job can tell.
    group: Group,
    /// A file and not a pipe, so that nothing has to read it while the job runs.
    output: File,
    start: Instant,
}

impl Running {
    fn start(python: &str, job: &PlannedJob, folder: &Path, index: usize) -> io::Result<Self> {
        let own = folder.join(index.to_string());
        fs::create_dir(&own)?;
        // Triton and Numba read a kernel's source, so it must be in a file.
        fs::write(own.join("job.py"), job.source)?;
        let output = tempfile::tempfile_in(folder)?;
        let mut command = Command::new(python);
        command.args(["-B", "-u"]).arg(folder.join("runner.py")).arg(own.join("job.py"));
        command.args(&job.arguments).envs(CACHES.map(|name| (name, &own))).envs(SMALL_FOOTPRINT);
        // Without this, NCCL does not say why it failed.
        command.envs(env::var_os("NCCL_DEBUG").is_none().then_some(("NCCL_DEBUG", "WARN")));
        command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        Ok(Self { group: Group::spawn(&mut command)?, output, start: Instant::now() })
    }

    fn finish(mut self, ending: Ending) -> io::Result<JobResult> {
        let seconds = self.start.elapsed().as_secs_f64();
        self.group.end(Instant::now());
        let (len, mut bytes) = (self.output.metadata()?.len(), Vec::new());
        self.output.seek(SeekFrom::Start(len.saturating_sub(MAX_OUTPUT)))?;
        self.output.by_ref().take(MAX_OUTPUT).read_to_end(&mut bytes)?;
        Ok(JobResult { ending, output: String::from_utf8_lossy(&bytes).into_owned(), seconds })
    }
}
