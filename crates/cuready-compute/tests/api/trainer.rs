//! The example, as a process of its own. `cargo test` builds it.

use std::collections::HashMap;
use std::process::{Command, Output};

const SIXTEEN: &str = "--num_concurrent_sessions=4 --num_concurrent_steps=4 --num_iterations=40";

fn run(flags: &str, variables: &[(&str, &str)]) -> Output {
    let program = std::env::current_exe().unwrap().with_file_name("../examples/example_trainer");
    let mut command = Command::new(&program);
    command.args(flags.split(' ')).envs(variables.iter().copied());
    command.output().unwrap_or_else(|error| panic!("{}: {error}", program.display()))
}

fn assert_converged(output: Output) {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let last: HashMap<_, _> = text.lines().filter_map(|line| line.split_once(' ')).collect();
    assert_eq!((text.lines().count(), last.len()), (16 * 40, 16));
    assert_eq!(
        last["000003/000001"].len(),
        "lambda = 2.000000 x = [0.894427 -0.447214] y = [1.788854 -0.894427]".len()
    );
    for line in last.values() {
        let numbers = line.split([' ', '[', ']']).filter_map(|it| it.parse::<f64>().ok());
        let errors = numbers
            .zip([2.0, 0.894427, -0.447214, 1.788854, -0.894427])
            .map(|(a, b)| (a - b).abs());
        assert_eq!(errors.filter(|&it| it < 2e-6).count(), 5, "{line}");
    }
}

#[test]
fn it_converges_on_the_cpu() {
    assert_converged(run(SIXTEEN, &[]));
    assert_eq!(run("--num_steps=3", &[]).status.code(), Some(2));
}

#[test]
fn it_converges_on_a_gpu() {
    if *crate::HAS_GPU {
        assert_converged(run(&format!("{SIXTEEN} --use_gpu"), &[]));
    }
}

#[test]
fn it_converges_where_only_one_thread_may_have_the_context() {
    let variables =
        [("LD_LIBRARY_PATH", crate::DOUBLE.to_str().unwrap()), ("FAKE_ONE_THREAD", "1")];
    assert_converged(run(&format!("{SIXTEEN} --use_gpu=true"), &variables));
}
