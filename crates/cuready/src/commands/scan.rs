//! `cuready scan`.

mod baseline;

use cuready_arch::Gpu;
use cuready_diagnose::conclusion::Conclusion;
use cuready_diagnose::judge::Judge;
use cuready_diagnose::program::Question;
use cuready_diagnose::repair::add_fixes;
use cuready_diagnose::shipping::{Sizes, leave_out};

use crate::args::{Format, ScanArgs};
use crate::error::Result;
use crate::network::Network;
use crate::output::Output;
use crate::report::{Report, ScanExtras, to_json};
use crate::text::ScanView;
use crate::{Installation, markdown, repair_trials, scanning, text};

pub fn scan(args: &ScanArgs, format: Format, installation: &Installation) -> Result<Output> {
    let gpus: Vec<Gpu> = args.gpus.iter().map(|typed| typed.gpu.clone()).collect();
    let network = Network::for_machine(&args.index, &gpus, args.driver.as_ref())
        .with_manifests(&args.files, installation.uv().ok())
        .needing_sizes(args.sizes);
    let python = installation.python();
    // The baseline comes first, so that a mistake in it shows before a long scan.
    let asked = Question { gpus: &gpus, driver: args.driver.as_ref(), ..Question::default() };
    let read_baseline = |old| baseline::read(old, &asked, &args.ignore, &python, &network);
    let baseline = args.baseline.as_ref().map(read_baseline).transpose()?;
    let mut targets =
        scanning::scan_all(&[&args.targets[..], &args.files].concat(), &python, Some(&network))?;
    let ignored = leave_out(&mut targets, &args.ignore);

    let judge = Judge::of_targets(&targets, gpus.clone(), args.driver.clone())
        .requiring(args.require.map(Into::into));
    let (question, mut answer, wheels) =
        (judge.question(), judge.answer(), network.wheels(&targets));
    answer.add(network.mismatches(&question));
    add_fixes(&repair_trials::run(&judge, &answer), &question, &mut answer);
    let comparison = baseline.and_then(|baseline| baseline.compare(&judge, &mut answer));
    let read_in_full = targets.iter().filter(|target| target.problems.is_empty());
    let sizes: Option<Vec<_>> =
        args.sizes.then(|| read_in_full.map(|target| Sizes::of(target, &question)).collect());

    let view = ScanView {
        programs: &judge.programs,
        question: &question,
        answer: &answer,
        columns: args.gpus.iter().map(|typed| (&*typed.text, typed.gpu.capability)).collect(),
        ignored: &ignored,
        sizes: sizes.as_deref(),
        comparison: comparison.as_ref(),
        is_verbose: tracing::enabled!(tracing::Level::DEBUG),
    };
    let report = || Report::of_targets(&judge, &answer).with_wheels(&wheels);
    let text = || text::wheels(&wheels) + &text::scan(&view);
    let stdout = match format {
        Format::Json => {
            let extras =
                ScanExtras { ignored: &ignored, sizes: view.sizes, comparison: view.comparison };
            to_json(&Report::of_scan(&judge, &answer, extras).with_wheels(&wheels))
        }
        Format::Markdown if view.is_overview() => markdown::fenced(&text()),
        Format::Markdown => markdown::scan(&report(), &Conclusion::of(&judge, &answer), &view),
        _ => text(),
    };
    Ok(Output::of_targets(stdout, &answer.findings, &targets))
}
