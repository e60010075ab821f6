//! What every child does: report to the parent, and work on all GPUs at once.

use std::cell::Cell;
use std::io::{self, Write};
use std::thread;

use cuready_loader::Root;
use serde::Serialize;

use super::{Job, MARKER, Report, compile, cuda, deep, nvml};

thread_local! {
    /// The GPU that this thread works on.
    static GPU: Cell<Option<usize>> = const { Cell::new(None) };
}

fn send(report: &Report<impl Serialize>) {
    if let Ok(json) = serde_json::to_string(report) {
        // With the parent gone there is no one left to tell.
        let _ = io::stdout().lock().write_all(format!("\n{MARKER}{json}\n").as_bytes());
    }
}

pub fn report(event: impl Serialize) {
    send(&Report::Event(event));
}

pub fn calling(call: &'static str) {
    send(&Report::<()>::Calling(GPU.get(), call.to_owned()));
}

/// From now on, this thread's calls are for the GPU with this index.
pub fn work_on(index: u32) {
    GPU.set(Some(index as usize));
}

/// Does the job that a [`super::Prober`] passed as an argument. False if that names no job.
pub fn serve(job: &str) -> bool {
    let Ok(job) = serde_json::from_str(job) else {
        return false;
    };
    crate::system::prepare_probe();
    match job {
        Job::Cuda(request) => cuda::try_driver(&request),
        Job::Compile(gpu) => compile::serve(gpu),
        Job::Deep(request) => deep::serve(&request),
        Job::Nvml(root) => nvml::serve(&Root::at(root)),
    }
    send(&Report::<()>::Done);
    true
}

/// Gives each GPU a thread, so that one that hangs does not hold up the others.
pub fn for_each_gpu(gpus: &[u32], work: impl Fn(u32) + Sync) {
    thread::scope(|scope| {
        for &index in gpus {
            let work = &work;
            let work = move || {
                work_on(index);
                work(index);
            };
            // Under a tight limit on threads or memory, one after another is better than none.
            if gpus.last() == Some(&index)
                || thread::Builder::new().spawn_scoped(scope, work).is_err()
            {
                work();
            }
        }
    });
}
