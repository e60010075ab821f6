//! The caller's side: start the probe, collect its reports, and end it.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use cuready_loader::Root;
use cuready_model::host::deep::DeepTest;
use cuready_model::host::{Interruption, NvmlProbe, Probe, Task};
use cuready_os::{Group, signal_of};

use super::deep_events::DeepProgress;
use super::reports::Reports;
use super::{COMMAND, Collector, Compiled, CudaRequest, DeepRequest, Job, Report};

const POLL: Duration = Duration::from_millis(20);

/// The child ended without a report, so the program is probably not a working cuready.
#[derive(Debug, thiserror::Error)]
#[error("it ended before it reached the driver ({0})")]
struct EndedEarly(ExitStatus);

/// Starts probes. `program` must be one that, given [`COMMAND`] and one more argument,
/// calls [`super::serve`] with that argument.
#[derive(Clone, Debug)]
pub struct Prober {
    /// The executable.
    pub program: PathBuf,
    /// The arguments that come first.
    pub arguments: Vec<OsString>,
}

impl Prober {
    /// Tries CUDA. `waiting` is called now and then. An error means that no child could be started.
    pub(crate) fn probe(
        &self,
        request: &CudaRequest,
        deadline: Instant,
        waiting: impl FnMut(&Probe),
    ) -> io::Result<Probe> {
        let mut command = self.command(&Job::Cuda(request.clone()))?;
        for (name, value) in &request.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        run(command, deadline, waiting)
    }

    /// Asks the driver and its GPUs what they are, and nothing else.
    pub fn identify(&self, deadline: Instant) -> io::Result<Probe> {
        self.probe(&CudaRequest::new(Task::Identify), deadline, |_| ())
    }

    /// Does the task with this libcuda, in place of the one that the loader finds.
    pub fn try_library(&self, path: &str, task: Task, deadline: Instant) -> io::Result<Probe> {
        let request = CudaRequest { library: Some(path.to_owned()), ..CudaRequest::new(task) };
        self.probe(&request, deadline, |_| ())
    }

    /// Has the driver compile the PTX in a file, which must be open for writing and at its start.
    pub fn compile(&self, gpu: u32, file: &File, deadline: Instant) -> io::Result<Compiled> {
        let mut command = self.command(&Job::Compile(gpu))?;
        command.stdin(file.try_clone()?);
        run(command, deadline, |_| ())
    }

    pub(crate) fn probe_nvml(&self, root: &Root, deadline: Instant) -> io::Result<NvmlProbe> {
        let job = Job::Nvml(root.folder().into());
        run(self.command(&job)?, deadline, |_| ())
    }

    /// Runs the deep test. The result has an entry for each GPU up to the last that was asked for.
    pub(crate) fn test_deeply(
        &self,
        request: &DeepRequest,
        deadline: Instant,
    ) -> io::Result<DeepTest> {
        let command = self.command(&Job::Deep(request.clone()))?;
        Ok(run::<DeepProgress>(command, deadline, |_| ())?.into_test(request))
    }

    fn command(&self, job: &Job) -> io::Result<Command> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).arg(COMMAND).arg(serde_json::to_string(job)?);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        Ok(command)
    }
}

fn run<R: Collector>(
    mut command: Command,
    deadline: Instant,
    waiting: impl FnMut(&R),
) -> io::Result<R> {
    // A group, so that helpers that the driver starts are ended with it.
    let mut group = Group::spawn(&mut command)?;
    let mut collector = R::default();
    let ending = collect(&mut group.child, &mut collector, deadline, waiting);
    // Waiting lets go of the GPUs before the caller's next program asks for them.
    group.end(if matches!(ending, Ok(None)) { deadline } else { Instant::now() });
    ending?.into_iter().for_each(|interruption| collector.on_interruption(interruption));
    Ok(collector)
}

/// Passes the child's reports to the collector. Returns what stopped the child, if it did not finish.
fn collect<R: Collector>(
    child: &mut Child,
    collector: &mut R,
    deadline: Instant,
    mut waiting: impl FnMut(&R),
) -> io::Result<Option<Interruption>> {
    let mut reports = Reports::from(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?)?;
    let mut has_begun = false;
    let status = loop {
        // The order matters on a busy machine. A child that has ended by now has all its reports
        // in the pipe, so the read below cannot miss one. The end of the pipe would not tell as
        // much, since a helper of the driver's can hold it open.
        let (status, is_late) = (child.try_wait()?, Instant::now() >= deadline);
        for report in reports.take()? {
            match report {
                Report::Done => return Ok(None),
                Report::Event(event) => collector.on_event(event),
                Report::Calling(gpu, call) => {
                    has_begun = true;
                    collector.on_call(gpu, call);
                }
            }
        }
        if status.is_some() || is_late {
            break status;
        }
        if !reports.wait(POLL)? {
            waiting(collector);
        }
    };
    if let Some(status) = status.filter(|_| !has_begun) {
        return Err(io::Error::other(EndedEarly(status)));
    }
    Ok(Some(status.map_or(Interruption::Hung, |status| match signal_of(status) {
        Some(signal) => Interruption::Signal(signal),
        None => Interruption::Exit(status.code().unwrap_or(0)),
    })))
}
