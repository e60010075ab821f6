//! A user's kernel as a step of a dataset, and the check of its arguments against its declaration.

use std::fmt;
use std::sync::Arc;

use cuready_image::{Parameter, ParameterKind, Signature};

use crate::error::bail;
use crate::{Column, DType, Element, Field, Finding, Launch, Module, Result};

type LaunchFn = dyn Fn(usize, u32) -> Result<Launch> + Send + Sync;
type ReadLogFn = dyn Fn(&[u64]) -> Result<()> + Send + Sync;
type TwinFn = dyn Fn(Vec<Column<'static>>) -> Result<Vec<Column<'static>>> + Send + Sync;

/// A kernel of a [`Module`], with the columns that it reads and writes. It is launched once for
/// each partition that has rows.
///
/// Its parameters are the number of rows (of 32 or 64 bits), a pointer to each input, a pointer to
/// each output, its arguments, and last, if it has stages, the stage and the number of stages. It
/// may overwrite its inputs, and its outputs start as zeros. With no output, it works in place.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) name: String,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<(String, Field)>,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) stages: Option<u32>,
    pub(crate) rows: Option<usize>,
    pub(crate) sizes: Option<Arc<LaunchFn>>,
    pub(crate) twin: Option<Arc<TwinFn>>,
    /// A Python kernel that prints or checks its indexes takes the address of a log last.
    pub(crate) log: Option<KernelLog>,
}

/// The memory through which a kernel prints and reports its failures. It starts as zeros.
#[derive(Clone)]
pub(crate) struct KernelLog {
    pub words: usize,
    /// Turns what the kernel has left there into output, and into an error.
    pub read: Arc<ReadLogFn>,
}

/// A constant argument of a kernel. Rust's numbers and `Vec`s convert to one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument {
    /// A whole number of whichever type the parameter has.
    Int(i128),
    /// A float of whichever size the parameter has.
    Float(f64),
    /// The bytes of a number of this type or, without a type, of a structure.
    Bytes(Vec<u8>, Option<DType>),
    /// An array, which is copied to the device and passed as a pointer.
    Array(Column<'static>),
}

impl Argument {
    pub(crate) fn as_array(&self) -> Option<&Column<'static>> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

impl<T: Element> From<T> for Argument {
    fn from(value: T) -> Self {
        Self::Bytes(bytemuck::bytes_of(&value).to_vec(), Some(T::DTYPE))
    }
}

impl<T: Element> From<Vec<T>> for Argument {
    fn from(values: Vec<T>) -> Self {
        Self::Array(values.into())
    }
}

impl Module {
    /// Starts to describe one of the module's kernels. A C++ name outside any namespace need not be
    /// mangled.
    pub fn kernel(&self, name: impl Into<String>) -> Kernel {
        let (module, name) = (self.clone(), name.into());
        let (inputs, outputs, arguments) = Default::default();
        let (stages, rows, sizes, twin, log) = Default::default();
        Kernel { module, name, inputs, outputs, arguments, stages, rows, sizes, twin, log }
    }
}

impl Kernel {
    /// Adds a column that the kernel reads.
    pub fn input(mut self, name: impl Into<String>) -> Self {
        self.inputs.push(name.into());
        self
    }

    /// Adds a column that the kernel writes, given a [`DType`] or a [`Field::array`].
    pub fn output(mut self, name: impl Into<String>, field: impl Into<Field>) -> Self {
        self.outputs.push((name.into(), field.into()));
        self
    }

    /// Adds a constant argument.
    pub fn argument(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Launches the kernel this many times in turn, on the same buffers.
    pub fn stages(self, stages: u32) -> Self {
        Self { stages: Some(stages), ..self }
    }

    /// Declares that the kernel writes this many rows for each partition. Its outputs are then the
    /// only columns of the result.
    pub fn rows(self, rows: usize) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Sets the function that chooses the launch sizes from the number of rows and the stage. The
    /// default has a thread for each row.
    pub fn launch(
        self,
        sizes: impl Fn(usize, u32) -> Result<Launch> + Send + Sync + 'static,
    ) -> Self {
        Self { sizes: Some(Arc::new(sizes)), ..self }
    }

    /// Sets the kernel's CPU twin: a function that runs in its place on the CPU back end, and makes
    /// a partition's outputs from its inputs.
    pub fn cpu(
        self,
        twin: impl Fn(Vec<Column<'static>>) -> Result<Vec<Column<'static>>> + Send + Sync + 'static,
    ) -> Self {
        Self { twin: Some(Arc::new(twin)), ..self }
    }

    /// Runs the CPU twin, and checks that each result has its field and its rows. `cause` is why no
    /// GPU is used, unless the user asked for the CPU.
    pub(crate) fn call_twin(
        &self,
        inputs: Vec<Column<'static>>,
        wanted: &[(Field, usize)],
        cause: Option<&Finding>,
    ) -> Result<Vec<Column<'static>>> {
        let Some(twin) = &self.twin else {
            let fact = format!("{self} has no CPU twin (its `cpu` function) to run in its place");
            match cause {
                Some(cause) => return Err(cause.clone().evidence([fact]).into()),
                None => bail!("{fact}, so it cannot run on the CPU back end"),
            }
        };
        let results = twin(inputs)?;
        if results.len() != wanted.len() {
            let (got, wanted) = (results.len(), wanted.len());
            bail!("the CPU twin of {self} gave {got} columns, but the kernel writes {wanted}");
        }
        let outputs = self.outputs.iter().map(|(name, _)| name);
        for ((column, (field, rows)), name) in
            results.iter().zip(wanted).zip(outputs.chain(&self.inputs))
        {
            if column.rows != *rows || !column.field.is_like(field) {
                bail!("the CPU twin of {self} gave {column:?} for {name:?}, not {rows} of {field}");
            }
        }
        Ok(results)
    }

    /// Checks the arguments against the declaration, and returns the bytes of each. `addresses` are
    /// those of the inputs, the outputs, the array arguments and the log, in that order.
    pub(crate) fn bind(
        &self,
        signature: &Signature,
        rows: usize,
        stage: u32,
        mut addresses: impl Iterator<Item = u64>,
    ) -> Result<Vec<Vec<u8>>> {
        if signature.starts_with_pointer {
            bail!(
                "{self} takes a pointer first, as in GPUEnabler's older calling convention (`int *size`), which is not \
                 supported; take the number of rows, and every other number, by value (`int size`)"
            );
        }
        let mut pointer = || PassedValue::Pointer(addresses.next().unwrap_or_default());
        let mut given = vec![("the number of rows".to_owned(), PassedValue::Count(rows))];
        given.extend(self.inputs.iter().map(|name| (format!("input {name:?}"), pointer())));
        given.extend(self.outputs.iter().map(|(name, _)| (format!("output {name:?}"), pointer())));
        for (index, argument) in self.arguments.iter().enumerate() {
            let is_array = matches!(argument, Argument::Array(_));
            let value = if is_array { pointer() } else { PassedValue::Constant(argument) };
            given.push((format!("argument {index}"), value));
        }
        given.extend(self.log.iter().map(|_| ("its log".to_owned(), pointer())));
        if let Some(stages) = self.stages {
            given.push(("the stage".to_owned(), PassedValue::Count(stage as usize)));
            given.push(("the number of stages".to_owned(), PassedValue::Count(stages as usize)));
        }
        if given.len() != signature.parameters.len() {
            let names: Vec<_> = given.iter().map(|(name, _)| name.as_str()).collect();
            let (declared, count) = (signature.parameters.len(), names.len());
            bail!("{self} has {declared} parameters, and would get {count}: {}", names.join(", "));
        }
        let bind_one =
            |(index, ((name, value), parameter)): (usize, (&(String, PassedValue), _))| {
                let Some(bytes) = value.bytes(parameter) else {
                    let declared = describe_parameter(parameter);
                    bail!("parameter {index} of {self} is {declared}, but {name} is {value}");
                };
                Ok(bytes)
            };
        given.iter().zip(signature.parameters.iter().copied()).enumerate().map(bind_one).collect()
    }
}

enum PassedValue<'a> {
    Count(usize),
    Pointer(u64),
    Constant(&'a Argument),
}

impl PassedValue<'_> {
    fn bytes(&self, Parameter { size, kind }: Parameter) -> Option<Vec<u8>> {
        let (takes_integer, takes_float) =
            (kind != ParameterKind::Float, kind != ParameterKind::Integer);
        let float = |value: f64| match size {
            4 => Some((value as f32).to_le_bytes().to_vec()),
            8 => Some(value.to_le_bytes().to_vec()),
            _ => None,
        };
        // No image says whether an integer parameter is signed, so a count must fit either way.
        let integer = |value: i128, may_be_unsigned: bool| {
            let half = matches!(size, 1 | 2 | 4 | 8).then(|| 1 << (8 * size - 1))?;
            let end = if may_be_unsigned { 2 * half } else { half };
            (-half..end).contains(&value).then(|| value.to_le_bytes()[..size].to_vec())
        };
        match *self {
            Self::Count(count) if takes_integer => integer(count as i128, false),
            Self::Pointer(address) if takes_integer && size == 8 => {
                Some(address.to_le_bytes().into())
            }
            Self::Constant(&Argument::Int(value)) if takes_integer => integer(value, true),
            Self::Constant(&Argument::Int(value)) => float(value as f64),
            Self::Constant(&Argument::Float(value)) if takes_float => float(value),
            Self::Constant(Argument::Bytes(bytes, dtype)) if bytes.len() == size => {
                let matches = dtype
                    .is_none_or(|dtype| if dtype.is_float() { takes_float } else { takes_integer });
                matches.then(|| bytes.clone())
            }
            Self::Count(_) | Self::Pointer(_) | Self::Constant(_) => None,
        }
    }
}

fn describe_parameter(Parameter { size, kind }: Parameter) -> String {
    match kind {
        ParameterKind::Integer if size == 8 => "a pointer or an integer of 64 bits".to_owned(),
        ParameterKind::Integer => format!("an integer of {} bits", size * 8),
        ParameterKind::Float => format!("a float of {} bits", size * 8),
        ParameterKind::Untyped => format!("{size} bytes"),
    }
}

impl fmt::Display for PassedValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count @ 0..=0x7F) => write!(f, "a whole number, such as {count}"),
            Self::Count(count) => write!(f, "{count}; use more partitions, or a wider parameter"),
            Self::Constant(Argument::Int(value)) => write!(f, "{value}"),
            Self::Constant(Argument::Float(value)) => write!(f, "{value:?}"),
            Self::Constant(Argument::Bytes(_, Some(dtype))) => write!(f, "of type {dtype}"),
            Self::Constant(Argument::Bytes(bytes, None)) => write!(f, "{} bytes", bytes.len()),
            Self::Pointer(_) | Self::Constant(Argument::Array(_)) => write!(f, "a pointer"),
        }
    }
}

/// `kernel "scale" of kernels.ptx`
impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {:?} of {}", self.name, self.module.name())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
