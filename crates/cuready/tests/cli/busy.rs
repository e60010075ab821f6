//! A busy machine must not make a healthy driver look sick, since a finding can drain a node.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::fake_host::FakeHost;

const AT_ONCE: usize = 32;

/// The findings of one check, or its complaint. With `is_held_up` it gets only moments to run
/// while its probes run freely, as a starved process does.
fn findings(host: &FakeHost, is_held_up: bool) -> Value {
    let mut command = host.command("check --json");
    // When a shell leaves the tests in the background, the kernel hangs up on a group with a stopped member.
    command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    while is_held_up && child.try_wait().unwrap().is_none() {
        kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        thread::sleep(Duration::from_millis(25));
        kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    let output = child.wait_with_output().unwrap();
    let complaint =
        |_| format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)).into();
    serde_json::from_slice(&output.stdout)
        .map_or_else(complaint, |report: Value| report["findings"].clone())
}

/// `CUREADY_CHECKS` sets how many are made.
#[test]
fn many_checks_at_once_find_nothing() {
    let total = env::var("CUREADY_CHECKS").map_or(256, |count| count.parse().unwrap());
    let (host, started) = (FakeHost::healthy(), AtomicUsize::new(0));
    let work = || {
        let numbers = std::iter::repeat_with(|| started.fetch_add(1, Ordering::Relaxed));
        let all =
            numbers.take_while(|number| *number < total).map(|at| findings(&host, at % 2 == 0));
        all.filter(|found| *found != Value::Array(Vec::new())).collect::<Vec<_>>()
    };
    let alarms: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(alarms.is_empty(), "{} of {total} checks had findings: {}", alarms.len(), alarms[0]);
}
