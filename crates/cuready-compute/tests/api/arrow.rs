use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::{Int8Type, Int64Type};
use arrow_array::*;
use cuready_compute::{Aggregate, Dataset, TimeUnit, Value, col};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::runtimes;

fn batch(rows: impl Iterator<Item = i32> + Clone, offset: i32) -> RecordBatch {
    let pair = |it| Some([Some(i64::from(it)), Some(7)]);
    let columns: [(_, ArrayRef); 5] = [
        ("x", Arc::new(Int32Array::from_iter_values(rows.clone().map(|it| it + offset)))),
        ("odd", Arc::new(BooleanArray::from_iter(rows.clone().map(|it| it % 2 == 1)))),
        (
            "v",
            Arc::new(FixedSizeListArray::from_iter_primitive::<Int64Type, _, _>(
                rows.clone().map(pair),
                2,
            )),
        ),
        (
            "name",
            Arc::new(StringArray::from_iter_values(rows.clone().map(|it| format!("row {it}")))),
        ),
        ("gaps", Arc::new(Float32Array::from_iter(rows.map(|it| (it != 501).then_some(0.5))))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn write(path: &Path, batch: &RecordBatch) {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(300)).build();
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), Some(properties))
            .unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

#[test]
fn batches_and_files_keep_their_other_columns() {
    let (whole, file) = (batch(0..1000, 0), tempfile::NamedTempFile::new().unwrap());
    write(file.path(), &whole);
    let batches = [whole.slice(0, 77), whole.slice(77, 0), whole.slice(77, 923)];
    let sources = [Dataset::from_arrow(&batches, Some(4)), Dataset::from_parquet(file.path())];
    for (rows, runtime) in
        sources.map(Result::unwrap).iter().flat_map(|it| runtimes().map(|on| (it, on)))
    {
        let odd = rows.on(&runtime).filter("odd").unwrap().map([("x", col("x") + 1)]).unwrap();
        let result = odd.collect().unwrap().to_arrow().unwrap();
        assert_eq!(result, batch((1..1000).step_by(2), 1));
        assert_eq!(odd.partitions(), 4);
        assert_eq!(odd.sum("gaps").unwrap(), 249.5.into());
        let gaps = odd.collect().unwrap()["gaps"].values::<f32>().unwrap_err();
        assert_eq!(gaps.to_string(), "the column has nulls; fill or drop them first");
    }
}

#[test]
fn lists_must_be_of_one_length() {
    let field = |lengths: [usize; 3]| {
        let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(
            lengths.map(|it| Some(vec![Some(1); it])),
        );
        let batch = RecordBatch::try_from_iter([("v", Arc::new(lists) as ArrayRef)]).unwrap();
        Dataset::from_arrow(&[batch.slice(1, 2)], None)
            .unwrap()
            .fields()
            .next()
            .unwrap()
            .1
            .to_string()
    };
    assert_eq!([[1, 3, 3], [3, 2, 4], [0, 0, 0]].map(field), ["int64[3]", "carried", "carried"]);
}

#[test]
fn a_damaged_file_is_an_error_that_names_it() {
    let (file, [runtime, _]) = (tempfile::NamedTempFile::new().unwrap(), runtimes());
    write(file.path(), &batch(0..50, 0));
    let whole = fs::read(file.path()).unwrap();
    let (cut, mut overwritten) = (whole[..whole.len() - 9].to_vec(), whole);
    overwritten[4..40].fill(0xFF);
    for content in [Vec::new(), cut, overwritten] {
        fs::write(file.path(), content).unwrap();
        let error = Dataset::from_parquet(file.path())
            .and_then(|it| it.on(&runtime).collect())
            .unwrap_err();
        assert!(error.to_string().starts_with(file.path().to_str().unwrap()), "{error}");
    }
}

fn text(value: &str) -> Value {
    Value::Text(value.to_owned())
}

/// Four rows, of which the third is null in every column.
fn orders() -> RecordBatch {
    let modes = [Some("AIR"), Some("RAIL"), None, Some("AIR")];
    let cents = Decimal128Array::from(vec![Some(150), Some(-5), None, Some(10i128.pow(25))]);
    let small = Decimal64Array::from(vec![Some(1), Some(2), None, Some(3)]);
    let times = TimestampMillisecondArray::from(vec![Some(1), Some(2), None, Some(3)]);
    let columns: [(_, ArrayRef); 7] = [
        ("price", Arc::new(cents.with_precision_and_scale(30, 2).unwrap())),
        ("rate", Arc::new(small.with_precision_and_scale(4, 1).unwrap())),
        ("day", Arc::new(Date32Array::from(vec![Some(10), Some(20), None, Some(30)]))),
        ("time", Arc::new(times.with_timezone("+01:00"))),
        ("plain", Arc::new(LargeStringArray::from_iter([modes[0], modes[0], None, modes[1]]))),
        ("view", Arc::new(StringViewArray::from_iter(modes))),
        ("category", Arc::new(DictionaryArray::<Int8Type>::from_iter(modes))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn times_decimals_and_strings_are_read_with_their_nulls() {
    let (whole, file) = (orders(), tempfile::NamedTempFile::new().unwrap());
    write(file.path(), &whole);
    let batches = [whole.slice(0, 1), whole.slice(1, 3)];
    let sources = [Dataset::from_arrow(&batches, Some(2)), Dataset::from_parquet(file.path())];
    for (rows, runtime) in
        sources.map(Result::unwrap).iter().flat_map(|it| runtimes().map(|on| (it, on)))
    {
        let rows = rows.on(&runtime);
        let later = rows.filter(col("day").gt(Value::Date(10)) | col("day").is_null()).unwrap();
        assert_eq!(later.cache().collect().unwrap().to_arrow().unwrap(), whole.slice(1, 3));
        assert_eq!(later.sum(col("view").eq(col("category"))).unwrap(), 2.into());

        let by_air = rows.filter(col("category").fill_null(text("AIR")).eq(text("AIR"))).unwrap();
        let wanted = [
            Aggregate::Sum(col("price") * col("rate") + Value::Decimal(1, 3)),
            Aggregate::Max(col("time") + Value::Duration(1, TimeUnit::Second)),
            Aggregate::Min(col("day")),
            Aggregate::Mean(col("rate")),
            Aggregate::CountOf(col("plain")),
            Aggregate::Count,
        ];
        let expected = [
            Value::Decimal(3 * 10i128.pow(25) + 152, 3),
            Value::Timestamp(1003, TimeUnit::Millisecond, Some("+01:00".into())),
            Value::Date(10),
            Value::Number(0.2.into()),
            Value::Number(2.into()),
            Value::Number(3.into()),
        ];
        assert_eq!(by_air.reduce_to_values(&wanted).unwrap(), expected);
        assert!(by_air.sum("price").unwrap_err().to_string().ends_with("use reduce_to_values"));

        let filled = later.map([("view", col("view").fill_null(text("?")))]).unwrap();
        let filled = filled.select(["view"]).unwrap().collect().unwrap().to_arrow().unwrap();
        assert_eq!(**filled.column(0), LargeStringArray::from(vec!["RAIL", "?", "AIR"]));
    }
}

#[test]
fn a_folder_is_one_table_with_a_column_for_each_key() {
    let (root, [runtime, _]) = (tempfile::tempdir().unwrap(), runtimes());
    let add = |folder: &str, column: &str| {
        let folder = root.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        let values = orders().column_by_name(column).unwrap().clone();
        write(&folder.join("part-0"), &RecordBatch::try_from_iter([("s", values)]).unwrap());
        fs::write(folder.join(".part-0.crc"), "crc").unwrap();
        folder
    };
    let first = add("day=1970-01-03/city=a%20b", "view");
    let second = add("day=__HIVE_DEFAULT_PARTITION__/city=c", "category");
    fs::write(root.path().join("_SUCCESS"), "").unwrap();

    let rows = Dataset::from_parquet(root.path()).unwrap().on(&runtime);
    let table = rows.filter(col("s").eq(text("RAIL"))).unwrap().collect().unwrap();
    let expected: [(_, ArrayRef); 3] = [
        ("s", Arc::new(LargeStringArray::from(vec!["RAIL"; 2]))),
        ("day", Arc::new(Date32Array::from(vec![Some(2), None]))),
        ("city", Arc::new(StringArray::from(vec!["a b", "c"]))),
    ];
    assert_eq!(table.to_arrow().unwrap(), RecordBatch::try_from_iter(expected).unwrap());
    let listed = Dataset::from_parquet_paths([&first, &second]).unwrap().on(&runtime);
    assert_eq!((listed.count().unwrap(), listed.fields().count()), (8, 1));

    let odd = add("day=2000-01-01/city=d", "day").join("part-0");
    let (odd, first) = (odd.display(), first.display());
    assert_eq!(
        Dataset::from_parquet(root.path()).unwrap_err().to_string(),
        format!("{odd}: column \"s\" holds Date32, but in {first}/part-0 it holds Utf8View")
    );
}
