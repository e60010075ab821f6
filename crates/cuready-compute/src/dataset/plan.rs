//! Turns a dataset's steps into the stages that each batch goes through. All the expressions
//! between two kernels or caches are fused into one program, and only the columns that something
//! later reads are kept.

use std::collections::HashSet;
use std::sync::Arc;

use cuready_expr::{ColumnId, Mode, Part};

use super::fusion::{Fuser, Fusion, Parts, Reductions, Wanted};
use super::schema::Schema;
use super::step::{CacheHandle, Step, StepKind};
use crate::Result;
use crate::worker::KernelCall;

pub struct JobPlan {
    /// The arrays that are read from the source.
    pub read: Parts,
    pub stages: Vec<Stage>,
    /// The expressions that follow the last stage.
    pub last: Fusion,
    pub reductions: Reductions,
    /// Roughly how many bytes a row needs while it is being processed.
    pub row_size: usize,
}

pub enum Stage {
    Fused(Fusion),
    /// A user's kernel, and the arrays that later stages need beside its results.
    Call(Arc<KernelCall>, Parts),
    Store(Arc<CacheHandle>),
    /// Questions about the columns that stay on the host, whose answers the next program reads.
    LookUp(Vec<Part>),
}

/// What a job makes of the rows after the last step.
#[derive(Clone, Copy)]
pub enum Goal<'g> {
    Columns,
    Reductions(&'g [Wanted]),
}

/// A step across which expressions cannot be fused.
enum Barrier<'s> {
    Call(&'s Arc<KernelCall>),
    Store(Arc<CacheHandle>, &'s Schema),
}

impl JobPlan {
    /// See [`Mode::is_wide`].
    pub fn new(steps: &[&Step], goal: Goal, is_wide: bool) -> Result<Self> {
        let mut fuser = Fuser::new(Mode { is_wide, checks_overflow: false });
        let (mut runs, mut schema) = (Vec::new(), &steps[0].schema);
        let mut end_run = |fuser: &mut Fuser, barrier| {
            let next = Fuser::new(fuser.builder.mode);
            runs.push((std::mem::replace(fuser, next), barrier));
        };
        for step in steps {
            match &step.kind {
                StepKind::Read | StepKind::Select => {}
                StepKind::CheckOverflow => fuser.builder.mode.checks_overflow = true,
                StepKind::Map(columns) => fuser.map(columns, schema, &step.schema)?,
                StepKind::Filter(condition) => fuser.filter(condition, schema)?,
                StepKind::Call(call) => {
                    call.kernel
                        .inputs
                        .iter()
                        .try_for_each(|name| fuser.refuse_nulls(name, schema))?;
                    end_run(&mut fuser, Barrier::Call(call));
                }
            }
            schema = &step.schema;
            if let Some(cache) = step.cache.lock().clone() {
                end_run(&mut fuser, Barrier::Store(cache, schema));
            }
        }
        let (last, reductions) = match goal {
            Goal::Columns => (fuser.columns(schema.parts().into_keys()), Reductions::default()),
            Goal::Reductions(wanted) => fuser.reductions(wanted, schema)?,
        };

        let (mut needed, mut stages) = (last.needs(), Vec::new());
        for (fuser, barrier) in runs.into_iter().rev() {
            let is_lookup = |part: &Part| matches!(part.column, ColumnId::Lookup(_));
            let lookups: Vec<_> = needed.iter().filter(|part| is_lookup(part)).cloned().collect();
            needed.retain(|part| !is_lookup(part));
            if !lookups.is_empty() {
                stages.push(Stage::LookUp(lookups));
                needed.insert(Part::row_numbers());
            }
            match barrier {
                Barrier::Call(call) => {
                    call.results
                        .iter()
                        .for_each(|(name, _)| _ = needed.swap_remove(&Part::values_of(name)));
                    stages.push(Stage::Call(call.clone(), needed.clone()));
                    needed.extend(call.kernel.inputs.iter().map(|name| Part::values_of(name)));
                }
                Barrier::Store(cache, schema) => {
                    stages.push(Stage::Store(cache));
                    needed = schema.parts().into_keys().collect();
                }
            }
            let fusion = fuser.columns(needed);
            needed = fusion.needs();
            stages.push(Stage::Fused(fusion));
        }
        stages.reverse();

        let read: usize = needed.iter().map(|part| steps[0].schema.row_size(part)).sum();
        let made: usize = last.columns.iter().map(|(part, _)| schema.row_size(part)).sum();
        // A filter needs a byte of mask and 8 bytes of row number, and holds the columns both
        // before and after it.
        let filtering = if last.is_filtered && made > 0 { 9 + made } else { 0 };
        let row_size = (read + made + filtering).max(1);
        Ok(Self { read: needed, stages, last, reductions, row_size })
    }

    /// Whether a fault may mean only that decimals need 128 bits.
    pub fn assumes_narrow(&self) -> bool {
        let fusions = self.stages.iter().filter_map(|stage| match stage {
            Stage::Fused(fusion) => Some(fusion),
            Stage::Call(..) | Stage::Store(_) | Stage::LookUp(_) => None,
        });
        fusions
            .chain([&self.last])
            .flat_map(|fusion| &fusion.fault)
            .any(|fault| fault.assumes_narrow)
    }

    /// The names of the source's columns that are read or looked up.
    pub fn source_columns(&self) -> HashSet<&String> {
        let later = self.stages.iter().flat_map(|stage| match stage {
            Stage::LookUp(parts) => &parts[..],
            Stage::Fused(_) | Stage::Call(..) | Stage::Store(_) => &[],
        });
        self.read.iter().chain(later).flat_map(|part| part.column.names()).collect()
    }

    /// Whether every input row gives exactly one output row.
    pub fn keeps_rows(&self) -> bool {
        !self.last.is_filtered
            && self.stages.iter().all(|stage| match stage {
                Stage::Fused(fusion) => !fusion.is_filtered,
                Stage::Call(call, _) => call.kernel.rows.is_none(),
                Stage::Store(_) | Stage::LookUp(_) => true,
            })
    }
}
