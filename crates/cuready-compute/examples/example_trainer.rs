//! Power iteration from many threads at once, with the flags and output of TensorFlow's first
//! example. The matrix has the eigenvalues 2 and 1, so each step ends at `lambda = 2`.

use std::io::Write;
use std::num::NonZeroU32;
use std::process::ExitCode;
use std::thread;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Parser};
use cuready_compute::array::{Array, Captured, Generator};
use cuready_compute::{Backend, DType, Result, Runtime};

/// Power iteration in concurrent sessions and steps.
#[derive(Parser)]
#[command(rename_all = "snake_case")]
struct Flags {
    #[arg(long, default_value = "10")]
    num_concurrent_sessions: NonZeroU32,
    #[arg(long, default_value = "10")]
    num_concurrent_steps: NonZeroU32,
    #[arg(long, default_value = "100")]
    num_iterations: NonZeroU32,
    #[arg(long, action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    use_gpu: bool,
}

fn normalised(x: &Array) -> Result<Array> {
    x / x.square()?.sum(0)?.sqrt()?
}

/// From x to y = A x, followed by y normalised.
fn graph(runtime: &Runtime) -> Result<Captured> {
    let a = Array::from_slice(runtime, &[3.0f32, 2.0, -1.0, 0.0], &[2, 2])?;
    Captured::new(runtime, &[Array::zeros(runtime, &[2, 1], DType::F32)?], |x| {
        let y = a.matmul(&x[0])?;
        Ok(vec![Array::concatenate(&[y.clone(), normalised(&y)?], 0)?])
    })
}

fn run_step(
    graph: &Captured,
    runtime: &Runtime,
    [session, step]: [u32; 2],
    iterations: u32,
) -> Result<()> {
    let start = Generator::new(u64::from(session) << 32 | u64::from(step)).uniform(
        runtime,
        &[2, 1],
        DType::F32,
    )?;
    let mut x = normalised(&(start + 0.01)?)?.to_vec::<f32>()?;
    for _ in 0..iterations {
        let mut y = graph.call(&[Array::from_slice(runtime, &x, &[2, 1])?])?[0].to_vec::<f32>()?;
        let lambda = x[0] * y[0] + x[1] * y[1];
        let line = format!(
            "{session:06}/{step:06} lambda = {lambda:8.6} x = [{:8.6} {:8.6}] y = [{:8.6} {:8.6}]\n",
            x[0], x[1], y[0], y[1]
        );
        if std::io::stdout().write_all(line.as_bytes()).is_err() {
            break;
        }
        x = y.split_off(2);
    }
    Ok(())
}

fn train(flags: &Flags) -> Result<()> {
    let runtime = &Runtime::options()
        .backend(if flags.use_gpu { Backend::Cuda } else { Backend::Cpu })
        .build();
    let graphs = (0..flags.num_concurrent_sessions.get())
        .map(|_| graph(runtime))
        .collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let mut steps = Vec::new();
        for (graph, session) in graphs.iter().zip(0..) {
            for step in 0..flags.num_concurrent_steps.get() {
                steps.push(scope.spawn(move || {
                    run_step(graph, runtime, [session, step], flags.num_iterations.get())
                }));
            }
        }
        steps.into_iter().try_for_each(|step| step.join().expect("a step does not panic"))
    })
}

fn main() -> ExitCode {
    train(&Flags::parse())
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
