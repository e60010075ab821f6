//! Runs each of `differential/situations.txt` directly and under `cuready run`, and compares.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::common::has_or_skips;
use crate::{cuready, has, run};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/differential");
/// A situation that takes this long has hung, and is killed.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Default)]
struct Situation {
    script: String,
    expected: String,
    needs: Option<&'static str>,
    steps: Vec<&'static str>,
}

impl Situation {
    fn parse(paragraph: &'static str) -> Self {
        let mut situation = Self::default();
        for line in paragraph.lines() {
            match line.split_once(' ') {
                Some(("=>", text)) => situation.expected = text.replace("\\n", "\n"),
                Some(("needs", name)) => situation.needs = Some(name),
                Some((">", step)) => situation.steps.push(step),
                _ => situation.script += &format!("{line}\n"),
            }
        }
        assert!(!situation.expected.is_empty(), "nothing is expected of {paragraph}");
        situation
    }

    fn can_run(&self) -> bool {
        match self.needs {
            Some("root") => has_or_skips(rustix::process::geteuid().is_root(), "root"),
            program => program.is_none_or(has),
        }
    }

    /// Everything that it printed and left, as one text.
    fn outcome(&self, prefix: &str, python: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        // `setsid` gives it a session of its own, and makes its input the controlling terminal.
        let mut command = Command::new("setsid");
        command.args((!self.steps.is_empty()).then_some("--ctty"));
        command.args(["env", "--default-signal", "bash", "-c", &self.script]);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&folder);
        command.envs([("RUN", prefix), ("PY", python), ("TERM", "xterm"), ("HOME", "/none")]);
        command.env("SEND", format!("{python} {SCRIPTS}/send.py"));
        command.env("LISTEN", format!("{python} {SCRIPTS}/listen.py"));
        let (printed, status) = if self.steps.is_empty() {
            on_pipes(command)
        } else {
            on_terminal(command, &self.steps)
        };
        let ending = match status.signal() {
            Some(signal) => format!("signal {signal}"),
            None => format!("status {}", status.code().unwrap()),
        };
        format!("{printed}\n{ending}\n{}", files_in(folder.path()))
    }
}

/// Bytes as text, with nothing lost.
fn shown(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

fn files_in(folder: &Path) -> String {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let describe = |path: &std::path::PathBuf| {
        let content = match fs::metadata(path).unwrap() {
            kind if kind.is_dir() => files_in(path),
            kind if kind.is_file() => shown(&fs::read(path).unwrap()),
            _ => String::new(),
        };
        let mode = fs::metadata(path).unwrap().permissions();
        format!("file {:?}, {mode:?}: {content}\n", path.file_name().unwrap())
    };
    paths.iter().map(describe).collect()
}

fn with_patience<T>(child: Child, work: impl FnOnce(Child) -> T) -> T {
    let (group, (working, ended)) = (Pid::from_child(&child), mpsc::channel::<()>());
    thread::spawn(move || {
        if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    });
    let result = work(child);
    drop(working);
    result
}

fn on_pipes(mut command: Command) -> (String, ExitStatus) {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = with_patience(command.spawn().unwrap(), |child| child.wait_with_output().unwrap());
    (format!("stdout {}\nstderr {}", shown(&output.stdout), shown(&output.stderr)), output.status)
}

fn on_terminal(mut command: Command, steps: &[&str]) -> (String, ExitStatus) {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&master).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let end =
        rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    let master = File::from(master);
    let resize = |ws_row, ws_col| {
        tcsetwinsize(&master, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    };
    resize(31, 97);
    command.stdin(end.try_clone().unwrap()).stdout(end.try_clone().unwrap()).stderr(end);
    let child = command.spawn().unwrap();
    drop(command);
    with_patience(child, |mut child| {
        let (mut screen, mut byte) = (Vec::new(), [0]);
        for step in steps {
            match step.split_once(' ') {
                Some(("wait", text)) => {
                    let start = screen.len();
                    while !screen[start..].ends_with(text.as_bytes())
                        && (&master).read_exact(&mut byte).is_ok()
                    {
                        screen.extend(byte);
                    }
                    // An echo must not overtake the rest of the line.
                    thread::sleep(Duration::from_millis(200));
                }
                Some(("type", text)) => drop((&master).write_all(&keys(text))),
                _ => resize(40, 120),
            }
        }
        // A terminal reports its end as an error.
        let _ = (&master).read_to_end(&mut screen);
        (shown(&screen), child.wait().unwrap())
    })
}

/// `^C` stands for Ctrl-C.
fn keys(text: &str) -> Vec<u8> {
    let mut parts = text.split('^').map(|part| part.as_bytes().to_vec());
    let first = parts.next().unwrap();
    let with_control = parts.map(|mut part| {
        part[0] &= 0x1f;
        part
    });
    [first].into_iter().chain(with_control).flatten().collect()
}

#[test]
fn a_program_does_the_same_under_run_as_without_it() {
    if !has("python3") {
        return;
    }
    // Past any shim, which would be a shell script of its own.
    let python =
        run(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])).stdout;
    let prefix = format!("{} run --", cuready([""; 0]).get_program().display());
    let paragraphs = include_str!("differential/situations.txt").split("\n\n");
    let situations = paragraphs.filter(|text| !text.starts_with('#')).map(Situation::parse);
    let situations: Vec<_> = situations.filter(Situation::can_run).collect();
    println!("{} situations", situations.len());
    assert!(situations.len() >= 80);
    let difference = |situation: &Situation| {
        let [direct, watched] = ["", &prefix].map(|run| situation.outcome(run, python.trim()));
        let is_right = direct == watched && direct.contains(&situation.expected);
        let script = &situation.script;
        (!is_right)
            .then(|| format!("{script}directly: {direct:.900?}\nunder run: {watched:.900?}\n"))
    };
    // Most of the time goes in waiting.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let differences: Vec<_> =
        pool.install(|| situations.par_iter().filter_map(difference).collect());
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}
