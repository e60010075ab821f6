use std::thread;

use cuready_compute::array::nnet::{self, Window};
use cuready_compute::array::{Array, Axes, Captured, Direction, Generator, Index, Side};
use cuready_compute::{Complex32, DType, Error, Result, Runtime, bf16, f16};

use crate::runtimes;

fn counting(runtime: &Runtime, shape: &[usize]) -> Result<Array> {
    Array::arange(runtime, shape)?.cast(DType::F32)
}

#[test]
fn views_broadcast_reduce_and_share_their_values() -> Result<()> {
    for runtime in runtimes() {
        let a = counting(&runtime, &[2, 3])?;
        let backward = a.index(&[Index::Ellipsis, Index::Slice(None, None, -2)])?;
        let earlier = (&backward * 10)?;
        backward.assign((&backward - a.mean(Axes::kept(1))?)?)?;
        assert_eq!(earlier.to_vec::<f32>()?, [20.0, 0.0, 50.0, 30.0]);
        assert_eq!(a.transpose().to_vec::<f32>()?, [-1.0, -1.0, 1.0, 4.0, 1.0, 1.0]);
        assert_eq!(a.argmax(..)?.to_vec::<i64>()?, [4]);
        assert_eq!(a.gt(0)?.sum([0])?.to_vec::<i64>()?, [0, 2, 2]);

        let parts = a.reshape(&[-1])?.split(&[1, -1], 0)?;
        let picks = [Array::from_slice(&runtime, &[-1i8, 0], &[2])?];
        let joined = Array::concatenate(&[parts[1].take(&picks)?, parts[2].clone()], 0)?;
        assert_eq!(joined.to_vec::<f32>()?, [4.0, 1.0, 1.0]);
    }
    Ok(())
}

#[test]
fn values_are_sorted_scanned_picked_and_counted() -> Result<()> {
    for runtime in runtimes() {
        let a = Array::from_slice(&runtime, &[3i32, 0, 3, 1], &[4])?;
        let sorted = a.sort(0, Direction::Ascending)?;
        assert_eq!(sorted.to_vec::<i32>()?, [0, 1, 3, 3]);
        assert_eq!(a.argsort(0, Direction::Descending)?.to_vec::<i64>()?, [0, 2, 3, 1]);
        assert_eq!(sorted.searchsorted(&a, Side::Right)?.to_vec::<i64>()?, [4, 1, 4, 2]);
        assert_eq!(a.cumsum(0)?.to_vec::<i64>()?, [3, 3, 6, 7]);
        assert_eq!((&a + 1)?.cumprod(0)?.to_vec::<i64>()?, [4, 4, 16, 32]);
        assert_eq!(a.flat_nonzero()?.to_vec::<i64>()?, [0, 2, 3]);
        assert_eq!(a.extract(&a.lt(3)?)?.to_vec::<i32>()?, [0, 1]);
        assert_eq!(a.bincount(4, None)?.to_vec::<i64>()?, [1, 1, 0, 2]);
        sorted.add_at(std::slice::from_ref(&a), &a)?;
        assert_eq!(sorted.to_vec::<i32>()?, [0, 2, 3, 9]);
    }
    Ok(())
}

#[test]
fn complex_numbers_and_16_bit_floats_are_computed_and_read() -> Result<()> {
    for runtime in runtimes() {
        let z = Array::complex(counting(&runtime, &[2, 2])?, 1)?.diagonal()?;
        let squares = [Complex32::new(-1.0, 0.0), Complex32::new(8.0, 6.0)];
        assert_eq!((&z * &z)?.to_vec::<Complex32>()?, squares);
        assert_eq!(z.conj()?.imag()?.to_vec::<f32>()?, [-1.0, -1.0]);
        let thirds = (z.real().cast(DType::F16)? / 9)?;
        assert_eq!(thirds.to_vec::<f16>()?, [0.0, 1.0 / 3.0].map(f16::from_f32));
        assert_eq!(thirds.reinterpret(DType::U16)?.to_vec::<u16>()?, [0, 0x3555]);
        assert_eq!(z.real().cast(DType::BF16)?.to_vec::<bf16>()?, [0.0, 3.0].map(bf16::from_f32));
    }
    Ok(())
}

#[test]
fn a_long_inner_axis_is_summed_in_parts() -> Result<()> {
    for (runtime, len) in runtimes().iter().flat_map(|it| [1023, 1024, 1283].map(|len| (it, len))) {
        let tall =
            (Array::arange(runtime, &[len, 3])? % 5)?.index(&[Index::Slice(None, None, -1)])?;
        let floats = tall.cast(DType::F64)?;
        let product = floats.transpose().matmul(&floats)?.cast(DType::I64)?;
        assert_eq!(product.to_vec::<i64>()?, tall.transpose().matmul(&tall)?.to_vec::<i64>()?);
    }
    Ok(())
}

#[test]
fn errors_come_from_the_call_that_is_wrong() -> Result<()> {
    let a = counting(&runtimes()[0], &[2, 3])?;
    assert!(
        matches!(&a + a.transpose(), Err(Error::Invalid(it)) if it.contains("(2, 3) and (3, 2)"))
    );
    assert!(matches!(a.matmul(&a), Err(Error::Invalid(_))));
    assert!(matches!(!&a, Err(Error::Type(_))));
    assert!(matches!(a.to_vec::<f64>(), Err(Error::Type(_))));
    assert!(matches!(a.sum(2), Err(Error::Index(_))));
    assert!(matches!(a.cast(DType::U8)? + 256, Err(Error::Overflow(_))));
    assert!(matches!(a.broadcast_to(&[1 << 40, 1 << 40, 2, 3]), Err(Error::Invalid(_))));
    Ok(())
}

#[test]
fn a_convolution_and_a_pool_give_their_sums() -> Result<()> {
    for runtime in runtimes() {
        let (image, filter) =
            (counting(&runtime, &[1, 1, 3, 3])?, counting(&runtime, &[1, 1, 2, 2])?);
        let window = Window { size: [2, 2], padding: [0, 0], strides: [1, 1] };
        assert_eq!(window.conv(&image, &filter)?.to_vec::<f32>()?, [19.0, 25.0, 37.0, 43.0]);
        let (most, picks) = window.max_pool(&nnet::relu(&(4.0 - image)?)?)?;
        assert_eq!(most.to_vec::<f32>()?, [4.0, 3.0, 1.0, 0.0]);
        let back = window.max_pool_back([3, 3], &picks, &most)?;
        assert_eq!(back.to_vec::<f32>()?, [4.0, 3.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    }
    Ok(())
}

#[test]
fn a_seed_gives_the_same_bits_on_both_back_ends() -> Result<()> {
    let [cpu, gpu] =
        runtimes().map(|it| Generator::new(3).normal(&it, &[999], DType::F32)?.to_vec::<f32>());
    assert_eq!(cpu?, gpu?);
    Ok(())
}

#[test]
fn sixteen_threads_replay_one_captured_function() -> Result<()> {
    for runtime in runtimes() {
        let a = Array::from_slice(&runtime, &[3.0f32, 2.0, -1.0, 0.0], &[2, 2])?;
        let start = |it: u8| Array::from_slice(&runtime, &[1.0, f32::from(it)], &[2]);
        let step = Captured::new(&runtime, &[start(0)?], |x| {
            let y = a.matmul(&x[0])?;
            Ok(vec![(&y / y.square()?.sum(..)?.sqrt()?)?, y.matmul(&x[0])?])
        })?;
        let eigenvalue = |thread| {
            let results =
                (0..30).try_fold(vec![start(thread)?], |last, _| step.call(&last[..1]))?;
            results[1].to_vec::<f32>()
        };
        thread::scope(|scope| {
            for thread in Vec::from_iter((0..16).map(|it| scope.spawn(move || eigenvalue(it)))) {
                assert!((thread.join().unwrap().unwrap()[0] - 2.0).abs() < 1e-5);
            }
        });
        assert!(
            matches!(step.call(&[a]), Err(Error::Invalid(it)) if it.contains("was float32 (2,)"))
        );
    }
    Ok(())
}
