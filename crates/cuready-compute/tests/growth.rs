//! Twice the steps or columns cost about twice as much. The cost that is counted is the
//! bytes allocated, which unlike time is the same on every run.

use cuready_compute::{Backend, Dataset, Result, Runtime, col};

fn source() -> Result<Dataset<'static>> {
    let runtime = Runtime::options().backend(Backend::Cpu).build();
    Ok(Dataset::new([("x", vec![1i64, 2, 3])])?.on(&runtime))
}

fn assert_linear(work: impl Fn(usize) -> Result<()>) {
    let cost = |size| allocation_counter::measure(|| work(size).unwrap()).bytes_total;
    let (small, large) = (cost(1000), cost(4000));
    assert!(large < 6 * small, "four times the work took {large} bytes instead of {small}");
}

#[test]
fn maps_that_replace_a_column() {
    assert_linear(|steps| {
        let rows = (0..steps).try_fold(source()?, |rows, _| rows.map([("x", col("x") + 1)]))?;
        assert_eq!(rows.collect()?["x"].values::<i64>()?[0], 1 + steps as i64);
        Ok(())
    });
}

#[test]
fn maps_that_add_a_column_between_filters() {
    assert_linear(|steps| {
        let step = |rows: Dataset<'static>, index| {
            rows.map([(format!("c{index}"), col("x") + index as i64)])?.filter(col("x").gt(1))
        };
        let table = (0..steps).try_fold(source()?, step)?.collect()?;
        let (name, last) = table.iter().last().unwrap();
        assert_eq!(name, format!("c{}", steps - 1));
        assert_eq!(*last.values::<i64>()?, [steps as i64 + 1, steps as i64 + 2]);
        Ok(())
    });
}

#[test]
fn a_long_chain_is_planned_moved_and_dropped_without_recursion() {
    let chain = || {
        let step = |rows: Dataset<'static>, _| rows.filter(col("x").gt(1));
        let rows = (0..50_000).try_fold(source()?, step)?;
        rows.on(&Runtime::options().backend(Backend::Cpu).build()).count()
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(chain).unwrap();
    assert_eq!(thread.join().unwrap().unwrap(), 2);
}
