//! Parquet files as one table, with a partition for each row group.

mod reader;

use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, StringArray, UInt32Array,
};
use arrow_schema::DataType;
use indexmap::IndexMap;

use self::reader::ParquetReader;
use crate::arrow::carried::{CarriedChunks, is_text, plain_strings};
use crate::arrow::import::{self, NULLS, invalid};
use crate::file::problem;
use crate::table_files::TableFiles;
use crate::{Column, Dataset, Field, Result, Scalar, Value, host_memory};

struct ParquetTable {
    files: Vec<ParquetReader>,
    types: IndexMap<String, DataType>,
    /// The columns that come from the folders' names, with a value for each file.
    keys: IndexMap<String, ArrayRef>,
    /// For each partition, the indexes of its file and of its row group.
    groups: Vec<(usize, usize)>,
    lengths: Vec<usize>,
}

/// The columns, which every file must have. Only their order and strings' layouts may differ.
fn common_types(
    first: &ParquetReader,
    others: &[ParquetReader],
) -> Result<IndexMap<String, DataType>> {
    let types =
        first.fields().iter().map(|field| (field.name().clone(), field.data_type().clone()));
    let (mut types, model) = (types.collect::<IndexMap<_, _>>(), first.path.display());
    if types.len() < first.fields().len() {
        return Err(problem(&first.path, "two of its columns have the same name"));
    }
    for file in others {
        if let Some(extra) = file.fields().iter().find(|field| !types.contains_key(field.name())) {
            return Err(problem(
                &file.path,
                format!("it has a column {:?}, which {model} lacks", extra.name()),
            ));
        }
        for ((name, common), expected) in types.iter_mut().zip(first.fields()) {
            let cause = match file.data_type(name) {
                Some(own) if own == common => continue,
                Some(own) if is_text(own) && is_text(common) => {
                    *common = DataType::LargeUtf8;
                    continue;
                }
                Some(own) => format!(
                    "column {name:?} holds {own}, but in {model} it holds {}",
                    expected.data_type()
                ),
                None => format!("it has no column {name:?}, which {model} has"),
            };
            return Err(problem(&file.path, cause));
        }
    }
    Ok(types)
}

/// The values of a key, which are of one type, as an array.
fn key_array(values: &[Value]) -> ArrayRef {
    macro_rules! if_any {
        ($($array:ty: $pattern:pat => $value:expr,)*) => {$(
            let all = values.iter().map(|value| if let $pattern = value { Some($value) } else { None });
            if all.clone().any(|value| value.is_some()) {
                return Arc::new(all.collect::<$array>());
            }
        )*};
    }
    if_any! {
        Int64Array: Value::Number(Scalar::Int(integer)) => *integer,
        Float64Array: Value::Number(Scalar::Float(float)) => *float,
        BooleanArray: Value::Number(Scalar::Bool(truth)) => *truth,
        Date32Array: Value::Date(days) => *days,
        StringArray: Value::Text(text) => text,
    }
    Arc::new(StringArray::new_null(values.len()))
}

impl ParquetTable {
    fn open(TableFiles { files, keys }: TableFiles) -> Result<Self> {
        let files = files.into_iter().map(ParquetReader::open).collect::<Result<Vec<_>>>()?;
        let mut types = common_types(&files[0], &files[1..])?;
        // A file may hold the column that its folder is named after, and then knows its type best.
        let keys = keys.into_iter().filter(|(name, _)| !types.contains_key(name));
        let keys: IndexMap<_, _> = keys.map(|(name, values)| (name, key_array(&values))).collect();
        types.extend(keys.iter().map(|(name, values)| (name.clone(), values.data_type().clone())));
        let groups = files.iter().enumerate().flat_map(|(index, file)| {
            file.lengths().enumerate().map(move |(group, length)| ((index, group), length))
        });
        let (groups, lengths) = groups.unzip();
        Ok(Self { files, types, keys, groups, lengths })
    }

    fn chunks(&self, name: &str, partition: usize) -> Result<Vec<ArrayRef>> {
        let ((index, group), rows) = (self.groups[partition], self.lengths[partition]);
        if let Some(values) = self.keys.get(name) {
            let indexes = host_memory::collect(rows, std::iter::repeat_n(index as u32, rows))?;
            let repeated = arrow_select::take::take(values, &UInt32Array::from(indexes), None);
            return Ok(vec![repeated.map_err(invalid)?]);
        }
        let chunks = self.files[index].chunks(name, group)?;
        let is_common = self.files[index].data_type(name) == Some(&self.types[name]);
        Ok(if is_common { chunks } else { vec![plain_strings(&chunks, None)] })
    }

    /// The field of a column that programs read, or why the column has to be carried.
    fn readable(&self, name: &str) -> Result<Result<Field, String>> {
        let data_type = &self.types[name];
        let mut counts: Box<dyn Iterator<Item = _>> = match self.keys.get(name) {
            Some(values) => Box::new([Some(values.null_count() as u64)].into_iter()),
            None => Box::new(self.files.iter().flat_map(|file| file.null_counts(name))),
        };
        Ok(match import::values_of(data_type) {
            Err(reason) => Err(reason),
            Ok(value_type) if !data_type.is_nested() => {
                Ok(Field::from(value_type).nullable(counts.any(|count| count != Some(0))))
            }
            Ok(_) if counts.any(|count| count > Some(0)) => Err(NULLS.to_owned()),
            // The schema does not give the lists' length, so the first rows are read to find it.
            Ok(_) => {
                let first = self.lengths.iter().position(|&rows| rows > 0);
                let chunks = first.map(|partition| self.chunks(name, partition)).transpose()?;
                import::column(data_type, &chunks.unwrap_or_default()).map(|column| column.field)
            }
        })
    }

    fn field(self: &Arc<Self>, name: &str) -> Result<Field> {
        Ok(self.readable(name)?.unwrap_or_else(|reason| {
            let (table, own_name) = (self.clone(), name.to_owned());
            let read = move |partition| table.chunks(&own_name, partition);
            Field::carrying(
                reason,
                CarriedChunks::new(self.types[name].clone(), &self.lengths, read),
            )
        }))
    }

    fn column(&self, name: &str, partition: usize) -> Result<Column<'static>> {
        let path = &self.files[self.groups[partition].0].path;
        import::column(&self.types[name], &self.chunks(name, partition)?)
            .map_err(|reason| problem(path, format!("column {name:?} {reason}")))
    }
}

impl Dataset<'static> {
    /// Opens a file or a folder of them, with a partition for each row group. A job reads only the
    /// columns that it needs, a group at a time, so the table can be larger than memory. Types are
    /// as for [`Dataset::from_arrow`].
    ///
    /// Within a folder, names that start with `.` or `_` are skipped, and folders named `key=value`
    /// become columns.
    pub fn from_parquet(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_parquet_paths([path])
    }

    /// Like [`Dataset::from_parquet`], for several files or folders that have the same columns.
    pub fn from_parquet_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let table = Arc::new(ParquetTable::open(TableFiles::find(&paths)?)?);
        let fields = table.types.keys().map(|name| Ok((name.clone(), table.field(name)?)));
        let (fields, lengths) = (fields.collect::<Result<_>>()?, table.lengths.clone());
        Self::lazy(fields, &lengths, move |partition, name| table.column(name, partition))
    }
}
