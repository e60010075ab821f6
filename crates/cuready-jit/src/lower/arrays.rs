//! Shared and local arrays, and the attributes and views of all arrays.

use cuready_expr::DType::{self, I64};
use cuready_expr::{Binary, Compare};

use super::value::{Array, Fixed, Value};
use super::{Lowering, Result, refuse};
use crate::ir::{ALIGNMENT, Allocation, Bounds, Builder, Id, Op, Space};
use crate::syntax::NodeId;

/// The most bytes that a shared array of a fixed size can have, on every GPU.
pub const MAX_SHARED: usize = 48 << 10;
/// The most bytes that a thread's local array can have.
pub const MAX_LOCAL: usize = 512 << 10;

fn product(code: &mut Builder, sizes: &[Id]) -> Id {
    sizes.iter().fold(code.integer(1), |product, &size| code.binary(Binary::Mul, product, size))
}

pub fn packed_strides(code: &mut Builder, shape: &[Id]) -> Vec<Id> {
    (1..=shape.len()).map(|after| product(code, &shape[after..])).collect()
}

impl Lowering<'_> {
    /// `shared.array` or `local.array`. A shared one of size 0 is the launch's dynamic memory.
    pub(super) fn allocate(
        &mut self,
        node: NodeId,
        space: Space,
        arguments: &[Value],
    ) -> Result<Value> {
        let dtype = match arguments.get(1) {
            Some(Value::Fixed(Fixed::Type(dtype))) => Some(*dtype),
            Some(Value::Fixed(Fixed::Text(name))) => DType::named(name),
            _ => None,
        };
        let ([shape, _, alignment @ ..], Some(dtype)) = (arguments, dtype) else {
            refuse!(self, "an array needs a shape and then a type, such as float32");
        };
        if let [alignment] = alignment
            && !alignment.is_nothing()
            && !matches!(self.known(alignment, "the alignment")?, 1 | 2 | 4 | 8 | 16)
        {
            refuse!(self, "the alignment must be a power of two, up to {ALIGNMENT}");
        }
        let sizes = shape
            .items()
            .iter()
            .map(|size| self.known(size, "the shape of a shared or a local array"));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let limit = if space == Space::Shared { MAX_SHARED } else { MAX_LOCAL };
        let bytes = sizes
            .iter()
            .try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size.try_into().ok()?));
        let is_dynamic = space == Space::Shared && sizes == [0];
        let Some(bytes) = bytes.filter(|&bytes| is_dynamic || (1..=limit).contains(&bytes)) else {
            refuse!(
                self,
                "an array of {dtype} with the shape {sizes:?} must take from 1 to {limit} bytes"
            );
        };

        let (size, allocations) =
            ((!is_dynamic).then_some(bytes), &mut self.code.kernel.allocations);
        let mut add = || {
            allocations.push(Allocation { space, size });
            allocations.len() - 1
        };
        // As in CUDA C, all the calls of a device function share its shared arrays.
        let index = if space == Space::Shared {
            *self.shared.entry((node, size)).or_insert_with(add)
        } else {
            add()
        };
        let mut shape: Vec<_> = sizes.iter().map(|&size| self.code.integer(size as i64)).collect();
        if is_dynamic {
            let bytes = self.code.push(Op::DynamicSharedSize, &[], I64);
            self.code.assume(bytes, Bounds::new(0, 1 << 30));
            shape[0] = self.code.with(Binary::FloorDiv, bytes, dtype.size() as i64);
        }
        let (address, strides) =
            (self.code.push(Op::Address(index), &[], I64), packed_strides(&mut self.code, &shape));
        Ok(Value::Array(Array {
            dtype,
            space,
            is_packed: true,
            origins: Default::default(),
            address,
            shape,
            strides,
        }))
    }

    pub(super) fn array_attribute(&mut self, array: &Array<Id>, name: &str) -> Option<Value> {
        let (code, item_size) = (&mut self.code, array.dtype.size() as i64);
        Some(match name {
            "shape" => Value::numbers(&array.shape),
            "strides" => {
                let in_bytes =
                    array.strides.iter().map(|&stride| code.with(Binary::Mul, stride, item_size));
                Value::numbers(&in_bytes.collect::<Vec<_>>())
            }
            "size" => Value::Number(product(code, &array.shape)),
            "ndim" => Value::Number(code.integer(array.shape.len() as i64)),
            "itemsize" => Value::Number(code.integer(item_size)),
            "nbytes" => {
                let size = product(code, &array.shape);
                Value::Number(code.with(Binary::Mul, size, item_size))
            }
            "dtype" => Value::Fixed(Fixed::Type(array.dtype)),
            "T" => {
                let [shape, strides] =
                    [&array.shape, &array.strides].map(|axes| axes.iter().rev().copied().collect());
                Value::Array(Array {
                    shape,
                    strides,
                    is_packed: array.is_packed && array.shape.len() < 2,
                    ..array.clone()
                })
            }
            "real" | "imag" if array.dtype.is_complex() => {
                let address = code.with(
                    Binary::Add,
                    array.address,
                    if name == "imag" { item_size / 2 } else { 0 },
                );
                let strides =
                    array.strides.iter().map(|&stride| code.with(Binary::Mul, stride, 2)).collect();
                Value::Array(Array {
                    dtype: array.dtype.part(),
                    is_packed: false,
                    address,
                    strides,
                    ..array.clone()
                })
            }
            "real" => Value::Array(array.clone()),
            "flat" if array.is_packed || array.shape.len() == 1 => self.flattened(array),
            _ => return None,
        })
    }

    fn flattened(&mut self, array: &Array<Id>) -> Value {
        if array.shape.len() == 1 {
            return Value::Array(array.clone());
        }
        let size = product(&mut self.code, &array.shape);
        self.repacked(array, array.dtype, vec![size])
    }

    fn repacked(&mut self, array: &Array<Id>, dtype: DType, shape: Vec<Id>) -> Value {
        let strides = packed_strides(&mut self.code, &shape);
        Value::Array(Array { dtype, shape, strides, ..array.clone() })
    }

    /// The methods that give another view of an array.
    pub(super) fn array_method(
        &mut self,
        array: &Array<Id>,
        name: &str,
        arguments: &[Value],
    ) -> Result<Option<Value>> {
        Ok(Some(match (name, arguments) {
            ("transpose", []) => return Ok(self.array_attribute(array, "T")),
            ("ravel", []) if array.is_packed || array.shape.len() == 1 => self.flattened(array),
            ("view", &[Value::Fixed(Fixed::Type(dtype))]) if dtype.size() == array.dtype.size() => {
                Value::Array(Array { dtype, ..array.clone() })
            }
            ("ravel" | "reshape" | "view", _) if !array.is_packed => {
                refuse!(
                    self,
                    "{name} needs a contiguous array, because a kernel cannot make a copy"
                )
            }
            ("view", &[Value::Fixed(Fixed::Type(dtype))]) if !array.shape.is_empty() => {
                let mut shape = array.shape.clone();
                let bytes =
                    self.code.with(Binary::Mul, shape[shape.len() - 1], array.dtype.size() as i64);
                shape.pop();
                shape.push(self.code.with(Binary::FloorDiv, bytes, dtype.size() as i64));
                self.repacked(array, dtype, shape)
            }
            ("reshape", [first, ..]) => {
                self.reshaped(array, if arguments.len() == 1 { first.items() } else { arguments })?
            }
            _ => return Ok(None),
        }))
    }

    fn reshaped(&mut self, array: &Array<Id>, sizes: &[Value]) -> Result<Value> {
        let mut shape =
            sizes.iter().map(|size| self.whole(size, "a size")).collect::<Result<Vec<_>>>()?;
        let code = &mut self.code;
        let (size, one) = (product(code, &array.shape), code.integer(1));
        let are_open: Vec<_> =
            shape.iter().map(|&size| code.compare_with(Compare::Lt, size, 0)).collect();
        let given: Vec<_> = shape
            .iter()
            .zip(&are_open)
            .map(|(&size, &is_open)| code.select(is_open, one, size))
            .collect();
        let others = product(code, &given);
        let rest = code.binary(Binary::FloorDiv, size, others);
        shape = given
            .iter()
            .zip(are_open)
            .map(|(&size, is_open)| code.select(is_open, rest, size))
            .collect();
        let new_size = product(code, &shape);
        let is_wrong = code.compare(Compare::Ne, size, new_size);
        self.raise_if(is_wrong, "ValueError", "the new shape does not have the array's size");
        Ok(self.repacked(array, array.dtype, shape))
    }
}
