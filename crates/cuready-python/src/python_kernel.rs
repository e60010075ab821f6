//! Kernels that are written in Python. A launch's sizes and its usual arguments are read here, because
//! doing that in Python would take longer than the launch.

use std::sync::Arc;

use cuready_compute::bindings::{self as compute, ArgumentType, KernelArgument, StepShape};
use cuready_compute::{Argument, DType, Launch};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyTuple};

use crate::array::{Array, runtime_of};
use crate::column::{Column, field};
use crate::dtype::array_type;
use crate::error::{in_python, to_exception, usage};
use crate::kernel::{Kernel, ask_for_sizes};
use crate::threads::WithoutGil;

/// A column's name, its type, and the length of its arrays.
type Described = (String, String, Option<usize>);

#[pyclass(frozen, module = "cuready._native")]
pub struct PythonKernel {
    kernel: Arc<compute::PythonKernel>,
    /// The name of the type of each of NumPy's classes of numbers.
    number_types: Py<PyDict>,
}

fn axes(sizes: &Bound<PyAny>) -> Option<[u32; 3]> {
    if sizes.is_exact_instance_of::<PyInt>() {
        return Some([sizes.extract().ok()?, 1, 1]);
    }
    match sizes.extract::<Vec<u32>>().or_else(|_| sizes.extract().map(|size| vec![size])).ok()?[..]
    {
        [x] => Some([x, 1, 1]),
        [x, y] => Some([x, y, 1]),
        [x, y, z] => Some([x, y, z]),
        _ => None,
    }
}

/// Reads `[blocks, threads]`, which a stream and the bytes of shared memory may follow.
fn launch_sizes(given: &Bound<PyAny>) -> PyResult<Launch> {
    let read = || {
        let given = given.cast::<PyTuple>().ok().filter(|given| (2..=4).contains(&given.len()))?;
        let shared = if given.len() == 4 { given.get_item(3).ok()?.extract().ok()? } else { 0 };
        Some(Launch {
            grid: axes(&given.get_item(0).ok()?)?,
            block: axes(&given.get_item(1).ok()?)?,
            shared,
        })
    };
    read().ok_or_else(|| {
        usage(format!(
            "a kernel is launched as kernel[blocks, threads] or kernel[blocks, threads, stream, shared_bytes], \
             where each size is 1 to 3 whole numbers that are not negative, but this is {given}"
        ))
    })
}

impl PythonKernel {
    /// Converts an argument, unless it is of a kind that the package must convert first. `device`
    /// becomes that of the first array.
    fn argument(
        &self,
        value: &Bound<PyAny>,
        device: &mut Option<Py<PyAny>>,
    ) -> Option<KernelArgument> {
        let number = |dtype, bits| Some(KernelArgument::Number(dtype, [bits, 0]));
        if let Ok(array) = value.cast::<Array>() {
            let array = array.try_borrow().ok()?;
            device.get_or_insert_with(|| array.device.clone_ref(value.py()));
            Some(KernelArgument::Array(array.inner.clone()))
        } else if let Ok(truth) = value.cast::<PyBool>() {
            number(DType::Bool, truth.is_true().into())
        } else if value.is_instance_of::<PyInt>() {
            value.extract::<i64>().map_or_else(
                |_| number(DType::U64, value.extract().ok()?),
                |signed| number(DType::I64, signed.cast_unsigned()),
            )
        } else if let Ok(float) = value.cast::<PyFloat>() {
            number(DType::F64, float.value().to_bits())
        } else if let Ok(complex) = value.cast::<PyComplex>() {
            Some(KernelArgument::Number(
                DType::C128,
                [complex.real(), complex.imag()].map(f64::to_bits),
            ))
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            let items =
                tuple.iter().map(|item| self.argument(&item, device)).collect::<Option<_>>()?;
            let names = (!value.is_exact_instance_of::<PyTuple>())
                .then(|| value.getattr("_fields")?.extract());
            Some(KernelArgument::Tuple(items, names.and_then(Result::ok).unwrap_or_default()))
        } else if value.is_none() {
            Some(KernelArgument::Nothing)
        } else {
            let name = self.number_types.bind(value.py()).get_item(value.get_type()).ok()??;
            let (dtype, bytes) =
                (DType::named(name.extract().ok()?)?, value.call_method0("tobytes").ok()?);
            let mut bits = [0u64; 2];
            for (word, part) in bits
                .iter_mut()
                .zip(bytes.cast::<PyBytes>().ok()?.as_bytes().chunks(dtype.part().size()))
            {
                bytemuck::bytes_of_mut(word)[..part.len()].copy_from_slice(part);
            }
            Some(KernelArgument::Number(dtype, bits))
        }
    }

    fn types(&self, examples: &Bound<PyTuple>) -> PyResult<Vec<ArgumentType>> {
        let type_of = |example: Bound<PyAny>| {
            // A list of a type's name and a number of axes stands for a contiguous array.
            if let Some((name, ndim)) = example
                .cast::<pyo3::types::PyList>()
                .ok()
                .and_then(|list| list.to_tuple().extract::<(String, usize)>().ok())
            {
                return Ok(ArgumentType::Array {
                    dtype: array_type(&name)?,
                    ndim,
                    is_packed: true,
                    is_small: true,
                });
            }
            self.required(&example).map(|argument| argument.argument_type())
        };
        examples.iter().map(type_of).collect()
    }

    fn required(&self, value: &Bound<PyAny>) -> PyResult<KernelArgument> {
        self.argument(value, &mut None)
            .ok_or_else(|| usage(format!("a kernel cannot take {value:?}")))
    }
}

fn number_words(argument: &KernelArgument, words: &mut Vec<Argument>) -> PyResult<()> {
    match argument {
        KernelArgument::Nothing => {}
        KernelArgument::Number(dtype, bits) => {
            words.extend(
                bits[..1 + usize::from(dtype.is_complex())]
                    .iter()
                    .map(|&bits| Argument::Int(bits.into())),
            );
        }
        KernelArgument::Tuple(items, _) => {
            items.iter().try_for_each(|item| number_words(item, words))?
        }
        KernelArgument::Array(_) => {
            return Err(usage("a step's tuples can hold only numbers".to_owned()));
        }
    }
    Ok(())
}

#[pymethods]
impl PythonKernel {
    #[new]
    fn new(json: &str, number_types: Py<PyDict>) -> PyResult<Self> {
        let print = |text: &str| {
            in_python(|py| {
                py.import("sys")?.getattr("stdout")?.call_method1("write", (text,)).map(drop)
            })
        };
        Ok(Self {
            kernel: Arc::new(compute::PythonKernel::new(json, print).map_err(to_exception)?),
            number_types,
        })
    }

    /// Starts the kernel, and gives for each array whether it may be written. It does nothing and
    /// gives `None` if an argument must first be converted, or if there is no device.
    fn launch(
        &self,
        sizes: &Bound<PyAny>,
        arguments: &Bound<PyTuple>,
        mut device: Option<Py<PyAny>>,
    ) -> PyResult<Option<Vec<bool>>> {
        let (py, sizes) = (arguments.py(), launch_sizes(sizes)?);
        let arguments: Option<Vec<_>> =
            arguments.iter().map(|value| self.argument(&value, &mut device)).collect();
        let (Some(arguments), Some(device)) = (arguments, device) else { return Ok(None) };
        let runtime = runtime_of(device.bind(py))?;
        py.without_gil(|| self.kernel.launch(&runtime, sizes, &arguments))
            .map(Some)
            .map_err(to_exception)
    }

    fn ptx(&self, examples: &Bound<PyTuple>, is_for_volta: bool) -> PyResult<String> {
        self.kernel.ptx(&self.types(examples)?, is_for_volta).map_err(to_exception)
    }

    fn resident_blocks(
        &self,
        device: &Bound<PyAny>,
        examples: &Bound<PyTuple>,
        threads: u32,
        shared: u32,
    ) -> PyResult<u32> {
        let (runtime, types) = (runtime_of(device)?, self.types(examples)?);
        device
            .py()
            .without_gil(|| self.kernel.resident_blocks(&runtime, &types, threads, shared))
            .map_err(to_exception)
    }

    /// A step of a dataset. An array among the constants is a list of its bytes, type and shape.
    fn step(
        &self,
        inputs: Vec<Described>,
        outputs: Vec<Described>,
        constants: &Bound<PyTuple>,
        rows: Option<usize>,
        launch: Option<Py<PyAny>>,
    ) -> PyResult<Kernel> {
        let fields = |columns: &[Described]| {
            columns
                .iter()
                .map(|(_, dtype, width)| field(dtype, *width))
                .collect::<PyResult<Vec<_>>>()
        };
        let (mut shape, output_fields, mut arguments) = (
            StepShape { inputs: fields(&inputs)?, constants: Vec::new() },
            fields(&outputs)?,
            Vec::new(),
        );
        for constant in constants {
            if let Ok(table) = constant.cast::<pyo3::types::PyList>() {
                let (bytes, dtype, sizes): (Column, String, Vec<usize>) =
                    table.to_tuple().extract()?;
                shape.constants.push(ArgumentType::Column(
                    array_type(&dtype)?,
                    sizes.into_iter().map(Some).collect(),
                ));
                arguments.push(Argument::Array(bytes.0));
            } else {
                let argument = self.required(&constant)?;
                shape.constants.push(argument.argument_type());
                number_words(&argument, &mut arguments)?;
            }
        }
        let describe = |mut kernel: cuready_compute::Kernel| {
            kernel = inputs.into_iter().fold(kernel, |kernel, (name, ..)| kernel.input(name));
            kernel = outputs
                .into_iter()
                .zip(output_fields)
                .fold(kernel, |kernel, ((name, ..), field)| kernel.output(name, field));
            kernel = arguments.into_iter().fold(kernel, cuready_compute::Kernel::argument);
            kernel = rows.into_iter().fold(kernel, cuready_compute::Kernel::rows);
            launch.into_iter().fold(kernel, |kernel, launch| {
                kernel.launch(move |rows, stage| ask_for_sizes(&launch, rows, stage))
            })
        };
        self.kernel.step(shape, describe).map(Kernel).map_err(to_exception)
    }
}
