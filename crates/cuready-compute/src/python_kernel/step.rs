//! A Python kernel as a step of a dataset. It is compiled to the calling convention of [`Kernel`], and
//! its code for the CPU is its own twin.

#![allow(unsafe_code)]

use std::sync::Arc;

use cuready_expr::ptx::{Generation, THREADS};
use cuready_jit::{ArgumentType, Target};

use super::{PythonKernel, Span, check_sizes};
use crate::bytes::{HostBuffer, Rope};
use crate::error::bail;
use crate::kernel::KernelLog;
use crate::{Argument, Column, Field, Kernel, Launch, Module, Result};

/// What a step's kernel is given, beyond what a [`Kernel`] records.
pub struct StepShape {
    /// The fields of its inputs.
    pub inputs: Vec<Field>,
    /// The types of its constant arguments, whose words are the kernel's arguments.
    pub constants: Vec<ArgumentType>,
}

fn column_type(field: &Field, rows: Option<usize>) -> ArgumentType {
    ArgumentType::Column(field.dtype(), [rows].into_iter().chain(field.width().map(Some)).collect())
}

fn copy_of(column: &Column) -> Result<HostBuffer> {
    let mut buffer = HostBuffer::new(column.bytes.len())?;
    column.bytes.copy_to(buffer.as_mut());
    Ok(buffer)
}

impl PythonKernel {
    /// Makes a step. `describe` adds its columns, arguments and options to a kernel that has none.
    pub fn step(
        self: &Arc<Self>,
        shape: StepShape,
        describe: impl FnOnce(Kernel) -> Kernel,
    ) -> Result<Kernel> {
        let described = describe(Module::from_source("", "", [])?.kernel(""));
        let inputs = shape.inputs.iter().map(|field| column_type(field, None));
        let outputs = described.outputs.iter().map(|(_, field)| column_type(field, described.rows));
        let types: Vec<_> = [ArgumentType::Rows]
            .into_iter()
            .chain(inputs)
            .chain(outputs)
            .chain(shape.constants)
            .collect();

        let forms = [Generation::Kepler, Generation::Volta]
            .map(|generation| self.compile(&types, Target::Gpu(generation)));
        let forms = forms.into_iter().collect::<Result<Vec<_>>>()?;
        let (first, label) = (&forms[0], forms[0].label.clone());
        let columns = shape.inputs.len() + described.outputs.len();
        if first.is_cooperative {
            bail!("{label} synchronises its grid, which a step of a dataset cannot do");
        } else if first.lowered.writes[columns..].contains(&true) {
            bail!(
                "{label} writes to an array that is not a column, which a step of a dataset can only read"
            );
        }
        // The sizes are not known until the launch, and a block of any size must then work.
        let texts = forms.iter().map(|form| form.lowered.ptx(described.sizes.is_some()));
        let module = Module::from_forms("Python", &texts.collect::<Vec<_>>())?;
        let log = first.reader.clone().map(|reader| KernelLog {
            words: reader.messages.log_len(),
            read: Arc::new(move |log| reader.read(log)),
        });
        let given = described.sizes.clone();
        let sizes = move |rows: usize, stage| {
            let usual = || {
                Launch::new(rows.div_ceil(THREADS).try_into().unwrap_or(u32::MAX), THREADS as u32)
            };
            let sizes = given.as_ref().map_or_else(|| Ok(usual()), |given| given(rows, stage))?;
            check_sizes(&label, sizes).map(|()| sizes)
        };
        let kernel =
            Kernel { module, name: first.entry_name.clone(), log, ..described }.launch(sizes);
        let (this, plain) = (self.clone(), kernel.clone());
        Ok(kernel.cpu(move |inputs| this.run_step(&types, &plain, inputs)))
    }

    fn run_step(
        &self,
        types: &[ArgumentType],
        kernel: &Kernel,
        inputs: Vec<Column<'static>>,
    ) -> Result<Vec<Column<'static>>> {
        let (compiled, rows) =
            (self.compile(types, Target::Cpu)?, inputs.first().map_or(0, Column::rows));
        let mut columns = Vec::new();
        for input in inputs {
            columns.push((input.field.clone(), rows, copy_of(&input)?));
        }
        for (_, field) in &kernel.outputs {
            let rows = kernel.rows.unwrap_or(rows);
            columns.push((
                field.clone(),
                rows,
                HostBuffer::new(rows.saturating_mul(field.row_size()))?,
            ));
        }
        let (mut words, mut spans, mut tables) = (vec![rows as u64], Vec::new(), Vec::new());
        let mut address_of = |buffer: &mut HostBuffer| {
            let start = buffer.as_mut().as_mut_ptr().expose_provenance() as u64;
            spans
                .push(Span { bytes: start..start + buffer.as_ref().len() as u64, is_packed: true });
            start
        };
        words.extend(columns.iter_mut().map(|(.., buffer)| address_of(buffer)));
        for argument in &kernel.arguments {
            words.push(match argument {
                Argument::Array(table) => {
                    tables.push(copy_of(table)?);
                    tables.last_mut().map_or(0, &mut address_of)
                }
                Argument::Int(bits) => *bits as u64,
                Argument::Float(_) | Argument::Bytes(..) => {
                    unreachable!("a step's numbers are given as their bits")
                }
            });
        }
        let sizes = kernel.sizes.as_ref().expect("the step has set them")(rows, 0)?;
        // SAFETY: the words are of `types`: the buffers were just made with the sizes that those
        // give. The sizes have been checked.
        unsafe { compiled.run_on_host(sizes, &words, &spans, &|| Ok(())) }?;
        let results = columns.split_off(if kernel.outputs.is_empty() {
            0
        } else {
            columns.len() - kernel.outputs.len()
        });
        Ok(results
            .into_iter()
            .map(|(field, rows, buffer)| Column::new(field, rows, Rope::of(buffer)))
            .collect())
    }
}
