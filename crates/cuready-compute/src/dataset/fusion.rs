//! Fuses a run of maps and filters, and perhaps the reductions after them, into one program.

use std::collections::HashMap;

use cuready_expr::{
    Builder, ColumnId, Computed, Fold, Fused, Id, Mode, Operand, Part, Reducer, Reduction, Terms,
    TypeError,
};
use indexmap::IndexSet;

use super::schema::Schema;
use super::step::operand;
use crate::{Error, Expr, Result, col};

pub type Parts = IndexSet<Part>;

/// A run of maps and filters as one program, with the origin of each array that comes out.
///
/// The program's outputs are the computed arrays, then which rows are kept if there is a filter, and
/// then which rows have a fault if any can. Those of a reduction are its terms, and then the
/// number of rows with a fault.
pub struct Fusion {
    pub fused: Fused,
    pub columns: Vec<(Part, Origin)>,
    pub is_filtered: bool,
    pub fault: Option<Fault>,
}

pub enum Origin {
    /// This array of the incoming batch, unchanged.
    Passed(Part),
    /// The program's next output.
    Computed,
}

/// What it means if a program finds a row that it has no right result for.
pub struct Fault {
    message: String,
    /// Whether the cause may be only that decimals were computed in 64 bits.
    pub assumes_narrow: bool,
}

impl Fault {
    /// Fails if any row has the fault. [`Error::Overflow`] asks for another try with wide decimals.
    pub fn check(&self, rows: u64) -> Result<()> {
        match (rows, self.assumes_narrow) {
            (0, _) => Ok(()),
            (_, true) => Err(Error::Overflow(self.message.clone())),
            (_, false) => Err(Error::Invalid(self.message.clone())),
        }
    }
}

/// A reduction that a job is asked for.
pub struct Wanted {
    pub reduction: Reduction,
    pub of: Expr,
    /// See [`Reducer::high_half`].
    pub high_half: Option<i64>,
}

/// How the results of a program that reduces become answers.
#[derive(Default)]
pub struct Reductions {
    /// The fold of each of the program's outputs.
    pub folds: Vec<Fold>,
    pub reducers: Vec<Reducer>,
}

/// What a fused step has set a column to.
#[derive(Clone)]
enum Binding {
    /// The column of this name in the incoming batch.
    Renamed(String),
    Computed(Computed),
}

pub struct Fuser {
    pub builder: Builder,
    scope: HashMap<String, Binding>,
    mask: Option<Id>,
    /// The rows in which a filter's condition or a kernel's input has a fault.
    fault: Option<Id>,
}

impl Fuser {
    pub fn new(mode: Mode) -> Self {
        Self { builder: Builder::new(mode), scope: HashMap::new(), mask: None, fault: None }
    }

    fn binding(scope: &HashMap<String, Binding>, name: &str) -> Binding {
        scope.get(name).cloned().unwrap_or_else(|| Binding::Renamed(name.to_owned()))
    }

    fn add(&mut self, expr: &Expr, schema: &Schema) -> Result<Operand, TypeError> {
        self.builder.add(expr, |builder, name| match Self::binding(&self.scope, name) {
            Binding::Renamed(in_batch) => operand(builder, schema, name, &in_batch),
            Binding::Computed(value) => Ok(value.into()),
        })
    }

    fn computed(&mut self, expr: &Expr, schema: &Schema) -> Result<Computed, TypeError> {
        self.add(expr, schema).and_then(|operand| self.builder.computed(&operand))
    }

    /// Records a fault of a value that is used. It counts in the rows that are still kept.
    fn note_fault(&mut self, fault: Option<Id>) {
        let fault = self.builder.only_in(fault, self.mask);
        self.fault = self.builder.either(self.fault, fault);
    }

    /// `before` and `after` are the columns on either side of the step.
    pub fn map(
        &mut self,
        columns: &[(String, Expr)],
        before: &Schema,
        after: &Schema,
    ) -> Result<()> {
        let bindings = columns.iter().map(|(name, expr)| {
            let binding = match expr.as_column() {
                // Its field says all that there is to know of a carried column.
                _ if after[name.as_str()].carried.is_some() => Binding::Renamed(name.clone()),
                Some(other) => Self::binding(&self.scope, other),
                None => Binding::Computed(self.computed(expr, before)?),
            };
            Ok((name.clone(), binding))
        });
        let bindings: Vec<_> = bindings.collect::<Result<_>>()?;
        self.scope.extend(bindings);
        Ok(())
    }

    pub fn filter(&mut self, condition: &Expr, schema: &Schema) -> Result<()> {
        let condition = self.computed(condition, schema)?;
        self.note_fault(condition.fault);
        let is_true = self.builder.is_true(&condition);
        self.mask = self.builder.both(self.mask, Some(is_true));
        Ok(())
    }

    /// Makes it a fault if a kernel's input has a null.
    pub fn refuse_nulls(&mut self, name: &str, schema: &Schema) -> Result<()> {
        if schema[name].is_nullable {
            let value = self.computed(&col(name), schema)?;
            let message = format!("column {name:?} has nulls; fill or drop them first");
            let fault = self.builder.refuse_nulls(&value, message);
            self.note_fault(fault);
        }
        Ok(())
    }

    fn finish(self, outputs: &[Id], columns: Vec<(Part, Origin)>) -> Fusion {
        let fault = self.fault.map(|fault| Fault {
            message: self.builder.explain(fault),
            assumes_narrow: self.builder.assumes_narrow(),
        });
        let (fused, is_filtered) = (self.builder.finish(outputs), self.mask.is_some());
        Fusion { fused, columns, is_filtered, fault }
    }

    /// Ends the run in these arrays.
    pub fn columns(mut self, wanted: impl IntoIterator<Item = Part>) -> Fusion {
        let (mut columns, mut outputs) = (Vec::new(), Vec::new());
        for part in wanted {
            let origin = match &part.column {
                ColumnId::RowNumber | ColumnId::Lookup(_) => Origin::Passed(part.clone()),
                ColumnId::Named(name) => match Self::binding(&self.scope, name) {
                    Binding::Renamed(other) => {
                        Origin::Passed(ColumnId::Named(other).part(part.kind))
                    }
                    Binding::Computed(value) => {
                        outputs.push(self.builder.part(&value, part.kind));
                        self.note_fault(value.fault);
                        Origin::Computed
                    }
                },
            };
            columns.push((part, origin));
        }
        outputs.extend(self.mask.into_iter().chain(self.fault));
        self.finish(&outputs, columns)
    }

    /// Ends the run in reductions. A filter needs no pass of its own here, because the rows that
    /// fail it give the fold's neutral element.
    pub fn reductions(
        mut self,
        wanted: &[Wanted],
        schema: &Schema,
    ) -> Result<(Fusion, Reductions)> {
        let (mut terms, mut reducers) = (Terms::default(), Vec::new());
        for Wanted { reduction, of, high_half } in wanted {
            let operand = self.add(of, schema)?;
            reducers.push(
                self.builder.reduce(*reduction, &operand, self.mask, *high_half, &mut terms)?,
            );
            if let Operand::Computed(value) = operand {
                self.note_fault(value.fault);
            }
        }
        let Terms { mut folds, mut outputs } = terms;
        if let Some(fault) = self.fault {
            folds.push(Fold::Sum);
            outputs.push(self.builder.term(Fold::Sum, fault, None));
        }
        Ok((self.finish(&outputs, Vec::new()), Reductions { folds, reducers }))
    }
}

impl Fusion {
    pub fn passed(&self) -> impl Iterator<Item = &Part> {
        self.columns.iter().filter_map(|(_, origin)| match origin {
            Origin::Passed(part) => Some(part),
            Origin::Computed => None,
        })
    }

    pub fn needs(&self) -> Parts {
        self.fused.inputs.iter().chain(self.passed()).cloned().collect()
    }

    pub fn computes(&self) -> bool {
        self.fused.program.output_types().len() > 0
    }
}
