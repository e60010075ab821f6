//! A job that reduces a dataset to a few values.

use cuready_expr::{Reducer, Reduction, Total};

use super::fusion::{Fusion, Reductions, Wanted};
use super::job::run;
use super::pipeline::Pipeline;
use super::plan::Goal;
use crate::{Expr, Result};

pub fn first_pass(reductions: impl Iterator<Item = (Reduction, Expr)>) -> Vec<Wanted> {
    reductions.map(|(reduction, of)| Wanted { reduction, of, high_half: None }).collect()
}

/// Each reduction's total, with the reducer that makes an answer of it. Only the minimum or the
/// maximum of decimals that need more than 64 bits takes a second pass.
pub fn totals(
    pipeline: &Pipeline,
    reductions: impl Iterator<Item = (Reduction, Expr)>,
) -> Result<Vec<(Reducer, Total)>> {
    let mut wanted = first_pass(reductions);
    let totals = one_pass(pipeline, &wanted)?;
    for (wanted, (reducer, total)) in wanted.iter_mut().zip(&totals) {
        wanted.high_half = reducer.high_half(*total);
    }
    let is_done = wanted.iter().all(|wanted| wanted.high_half.is_none());
    if is_done { Ok(totals) } else { one_pass(pipeline, &wanted) }
}

fn one_pass(pipeline: &Pipeline, wanted: &[Wanted]) -> Result<Vec<(Reducer, Total)>> {
    run(pipeline, Goal::Reductions(wanted), |job| {
        let last @ Fusion { fused, fault, .. } = &job.plan.last;
        let Reductions { folds, reducers } = &job.plan.reductions;
        let batches = job.in_groups(|batches, worker| {
            let results = match last.computes() {
                true => worker.reduce(fused, folds, batches)?,
                false => vec![Vec::new(); batches.len()],
            };
            if let Some(fault) = fault {
                let tiles = results.iter().flat_map(|tiles| tiles.chunks(folds.len()));
                fault.check(tiles.filter_map(<[u64]>::last).sum())?;
            }
            Ok(batches.iter().map(|batch| batch.rows as u64).zip(results).collect())
        })?;
        let rows = batches.iter().map(|(rows, _)| rows).sum();
        let tiles = |term| {
            batches
                .iter()
                .flat_map(move |(_, tiles)| tiles.iter().skip(term).step_by(folds.len()))
                .copied()
        };
        reducers.iter().map(|reducer| Ok((reducer.clone(), reducer.total(rows, tiles)?))).collect()
    })
}
