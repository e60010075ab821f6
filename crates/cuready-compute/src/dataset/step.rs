//! The steps of a dataset. Each is checked against the columns before it when it is added.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cuready_expr::{Builder, ColumnId, Lookup, Operand, TypeError, Unreadable, ValueType};

use super::schema::Schema;
use crate::column::{Carried, Content};
use crate::error::bail;
use crate::sync::BriefLock;
use crate::worker::KernelCall;
use crate::{DType, Expr, Field, Kernel, Result, Runtime};

#[derive(Clone)]
pub enum StepKind {
    Read,
    Map(Vec<(String, Expr)>),
    Filter(Expr),
    Select,
    /// From here on, integers that overflow are an error.
    CheckOverflow,
    Call(Arc<KernelCall>),
}

pub struct Step {
    pub kind: StepKind,
    /// The columns after this step.
    pub schema: Schema,
    pub cache: BriefLock<Option<Arc<CacheHandle>>>,
    /// Only the step that reads the source has none. Datasets share the steps that they have in
    /// common.
    pub previous: Option<Arc<Step>>,
}

/// Dropping a long chain by recursion would overflow the stack.
impl Drop for Step {
    fn drop(&mut self) {
        let mut rest = self.previous.take();
        while let Some(mut step) = rest.and_then(Arc::into_inner) {
            rest = step.previous.take();
        }
    }
}

/// Owns the partitions that are cached under its id, and frees them when it is dropped.
pub struct CacheHandle {
    pub id: u64,
    runtime: Runtime,
}

impl CacheHandle {
    pub fn new(runtime: &Runtime) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), runtime: runtime.clone() }
    }
}

impl Drop for CacheHandle {
    fn drop(&mut self) {
        self.runtime.release_cache(self.id);
    }
}

fn field<'s>(schema: &'s Schema, name: &str) -> Result<&'s Field, TypeError> {
    schema.get(name).ok_or_else(|| {
        let names: Vec<_> = schema.names().take(20).collect();
        let more = if schema.fields().len() > names.len() { " and more" } else { "" };
        TypeError(format!("there is no column {name:?}; there are {names:?}{more}"))
    })
}

/// The field of a kernel's input. If it has nulls, that is an error once the kernel runs.
fn kernel_input(schema: &Schema, name: &str) -> Result<Field> {
    let field = field(schema, name)?;
    if let Some(carried) = field.carried() {
        bail!("column {name:?} {}", carried.reason);
    }
    if !matches!(field.value_type, ValueType::Number(_)) {
        bail!(
            "column {name:?} holds {field}, but a kernel reads only plain numbers; cast it first"
        );
    }
    Ok(field.clone().nullable(false))
}

/// How an expression reads a column. `in_batch` is the name under which its values arrive.
pub fn operand(
    builder: &mut Builder,
    schema: &Schema,
    name: &str,
    in_batch: &str,
) -> Result<Operand, TypeError> {
    let field = field(schema, name)?;
    let unreadable = |reason: &str| Unreadable {
        message: format!("column {name:?} {reason}"),
        source: None,
        is_text: false,
        fill: None,
    };
    let Some(Carried { reason, original, fill, source }) = field.carried() else {
        if field.width.is_some() {
            return Ok(Operand::Unreadable(unreadable(
                "holds arrays, which only a kernel can read",
            )));
        }
        let column = ColumnId::Named(in_batch.to_owned());
        return Ok(builder.column(&column, field.value_type.clone(), field.is_nullable).into());
    };
    let on_host = |reason| Unreadable { source: Some(source.clone()), ..unreadable(reason) };
    Ok(
        match original.content().map_err(|error| TypeError(format!("column {name:?}: {error}")))? {
            Content::Opaque => Operand::Unreadable(on_host(reason)),
            Content::Text => {
                let reason =
                    &format!("{reason}; strings can only be tested for equality with strings");
                Operand::Unreadable(Unreadable {
                    is_text: true,
                    fill: fill.clone(),
                    ..on_host(reason)
                })
            }
            Content::Convertible(value_type) => builder
                .column(&ColumnId::Lookup(Lookup::Values(source.clone())), value_type, true)
                .into(),
        },
    )
}

impl Step {
    pub fn new(kind: StepKind, schema: Schema) -> Self {
        Self { kind, schema, cache: BriefLock::default(), previous: None }
    }

    /// All the steps from the first up to this one.
    pub fn chain(&self) -> Vec<&Self> {
        let backwards = std::iter::successors(Some(self), |step| step.previous.as_deref());
        let mut steps: Vec<_> = backwards.collect();
        steps.reverse();
        steps
    }

    /// The field of an expression's result.
    fn field_of(&self, expr: &Expr) -> Result<Field> {
        let mut builder = Builder::default();
        let result =
            builder.add(expr, |builder, name| operand(builder, &self.schema, name, name))?;
        if let Operand::Unreadable(Unreadable { source: Some(source), fill, .. }) = &result
            && let mut carried = self.schema.fields().filter_map(|(_, field)| field.carried())
            && let Some(unfilled) = carried.find(|carried| carried.source == *source)
        {
            return Ok(Carried { fill: fill.clone(), ..unfilled.clone() }.into());
        }
        let result = builder.computed(&result)?;
        Ok(Field::from(result.value_type).nullable(result.valid.is_some()))
    }

    pub fn map(&self, columns: Vec<(String, Expr)>) -> Result<Self> {
        let typed = |(name, expr): &(String, Expr)| match expr.as_column() {
            Some(other) => Ok((name.clone(), field(&self.schema, other)?.clone())),
            None => Ok((name.clone(), self.field_of(expr)?)),
        };
        let new = Schema::of(columns.iter().map(typed).collect::<Result<Vec<_>>>()?)?;
        Ok(Self::new(StepKind::Map(columns), self.schema.with(&new)))
    }

    pub fn filter(&self, condition: Expr) -> Result<Self> {
        let field = self.field_of(&condition)?;
        if !field.is_like(&DType::Bool.into()) {
            bail!(
                "a filter needs a condition of type bool, but this expression has the type {field}"
            );
        }
        Ok(Self::new(StepKind::Filter(condition), self.schema.clone()))
    }

    pub fn select(&self, names: impl Iterator<Item = String>) -> Result<Self> {
        let fields = names.map(|name| Ok((name.clone(), field(&self.schema, &name)?.clone())));
        Ok(Self::new(StepKind::Select, Schema::of(fields.collect::<Result<Vec<_>>>()?)?))
    }

    pub fn call(&self, kernel: Kernel) -> Result<Self> {
        if kernel.stages == Some(0) || kernel.rows == Some(0) {
            bail!("{kernel} needs at least one stage and one row");
        }
        if kernel.outputs.is_empty() && (kernel.inputs.is_empty() || kernel.rows.is_some()) {
            bail!(
                "{kernel} needs an output, unless it changes its inputs in place and `rows` is not set"
            );
        }
        if let Some(signature) = kernel.module.signature(&kernel.name)? {
            kernel.bind(signature, 1, 0, [].into_iter())?;
        }
        let inputs = kernel.inputs.iter().map(|name| kernel_input(&self.schema, name));
        let inputs: Vec<_> = inputs.collect::<Result<_, _>>()?;
        let results = match kernel.outputs.is_empty() {
            true => kernel.inputs.iter().cloned().zip(inputs.clone()).collect(),
            false => kernel.outputs.clone(),
        };
        let new = Schema::of(results.clone())?;
        let schema = if kernel.rows.is_some() { new } else { self.schema.with(&new) };
        Ok(Self::new(StepKind::Call(Arc::new(KernelCall { kernel, inputs, results })), schema))
    }
}
