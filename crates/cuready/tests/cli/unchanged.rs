//! `cuready run` leaves a program as it would be. This holds what `differential` cannot compare.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::{Scratch, cuready, run};

fn shell(script: &str) -> Command {
    cuready(["run", "--", "sh", "-c", script])
}

#[test]
fn bytes_and_the_status_pass_as_they_are() {
    let bytes: Vec<u8> =
        (0..3_000_000u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let input = Scratch::of([("in", &bytes)]);
    let output = shell("cat; printf 'no newline' >&2; exit 37")
        .stdin(File::open(input.0.path().join("in")).unwrap())
        .output()
        .unwrap();
    assert!(output.stdout == bytes);
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(37), &b"no newline"[..]));
}

#[test]
fn options_after_the_program_are_its_own() {
    assert_eq!(
        run(&mut cuready(["run", "echo", "--json", "--report", "-h"])).stdout,
        "--json --report -h\n"
    );
}

#[test]
fn a_program_that_cannot_start_ends_as_in_a_shell() {
    let scratch = Scratch::of([("text", "")]);
    for (args, status, message) in [
        ("./none", 127, "./none: No such file"),
        ("./text", 126, "./text: Permission denied"),
        ("--report none/r.json touch ran", 2, "none/r.json: No such file"),
    ] {
        let refused = scratch.run(&format!("run {args}"));
        assert!(refused.status == status && refused.stderr.contains(message), "{}", refused.stderr);
    }
    assert!(!scratch.0.path().join("ran").exists());
}

#[test]
fn without_the_means_to_watch_it_the_program_still_runs() {
    let cuready = cuready([""; 0]);
    let mut was_unwatched = false;
    for limit in 5..24 {
        // A test runner's own descriptors must not count.
        let script = format!(
            "for fd in {{3..24}}; do exec {{fd}}>&-; done; ulimit -n {limit}; exec \"$0\" run /bin/echo ran"
        );
        let done = run(Command::new("bash").args(["-c", &script]).arg(cuready.get_program()));
        assert_eq!((done.status, done.stdout.as_str()), (0, "ran\n"), "{limit}: {}", done.stderr);
        was_unwatched |= done.stderr.contains("so it runs unwatched");
    }
    assert!(was_unwatched);
}

#[test]
fn the_drivers_log_is_in_no_folder_and_ends_with_the_command() {
    let script = "echo entry >> $CUDA_LOG_FILE && readlink $CUDA_LOG_FILE && echo $CUDA_LOG_FILE";
    let printed = run(&mut shell(script)).stdout;
    let (target, path) = printed.trim().split_once('\n').unwrap();
    assert!(target.starts_with("/memfd:") && !std::path::Path::new(path).exists(), "{printed}");
}

#[test]
fn a_terminal_that_the_program_leaves_changed_is_put_back() {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&master).unwrap();
    tcsetwinsize(&master, Winsize { ws_row: 31, ws_col: 97, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let end = File::from(
        rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap(),
    );
    // As curses does, it turns the echo off through its output.
    let mut command = shell(
        "test -t 2 && stty size <&1; stty -echo <&1; echo name:; read name; echo hello $name",
    );
    let mut child = command
        .stdin(end.try_clone().unwrap())
        .stdout(end.try_clone().unwrap())
        .stderr(end)
        .spawn()
        .unwrap();
    let mut keyboard = File::from(master);
    let mut screen = BufReader::new(keyboard.try_clone().unwrap())
        .split(b'\n')
        .map(|line| String::from_utf8(line.unwrap()).unwrap());
    assert_eq!([screen.next().unwrap(), screen.next().unwrap()], ["31 97\r", "name:\r"]);
    keyboard.write_all(b"you\n").unwrap();
    assert_eq!(screen.next().unwrap(), "hello you\r");
    assert!(child.wait().unwrap().success());
    assert!(
        rustix::termios::tcgetattr(&keyboard)
            .unwrap()
            .local_modes
            .contains(rustix::termios::LocalModes::ECHO)
    );
}
