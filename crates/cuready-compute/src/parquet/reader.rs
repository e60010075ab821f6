//! One Parquet file, read one column of one row group at a time.

use std::collections::HashMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::{Result, file, host_memory};

const CHUNK_ROWS: usize = 1 << 18;
const WRITTEN_BY_SPARK: &str = "org.apache.spark.version";

pub struct ParquetReader {
    pub path: PathBuf,
    metadata: ArrowReaderMetadata,
    indexes: HashMap<String, usize>,
    /// For each column, the indexes of the file's flat columns that it is made of.
    leaves: Vec<Vec<usize>>,
}

/// Opens the file and runs `read`, naming the file in any error. A panic is caught too, because the
/// decoder panics on some damaged files.
fn guarded<T>(path: &Path, read: impl FnOnce(File) -> parquet::errors::Result<T>) -> Result<T> {
    let opened = file::open(path)?;
    let result = catch_unwind(AssertUnwindSafe(|| read(opened)));
    result
        .map_err(|_| file::problem(path, "it is damaged"))?
        .map_err(|error| file::problem(path, error))
}

/// Spark writes microseconds in a legacy type. As nanoseconds they would wrap after 2262.
fn with_sparks_timestamps(
    metadata: ArrowReaderMetadata,
) -> parquet::errors::Result<ArrowReaderMetadata> {
    if !metadata.schema().metadata().contains_key(WRITTEN_BY_SPARK) {
        return Ok(metadata);
    }
    let stored = metadata.parquet_schema().root_schema().get_fields();
    let fields = metadata.schema().fields().iter().zip(stored).map(|(field, stored)| {
        let is_legacy = stored.is_primitive() && stored.get_physical_type() == Type::INT96;
        let field = field.as_ref().clone();
        if is_legacy {
            field.with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None))
        } else {
            field
        }
    });
    let options =
        ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(Fields::from_iter(fields))));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

impl ParquetReader {
    pub fn open(path: PathBuf) -> Result<Self> {
        let metadata = guarded(&path, |file| {
            with_sparks_timestamps(ArrowReaderMetadata::load(&file, Default::default())?)
        })?;
        let schema = metadata.parquet_schema();
        let mut leaves = vec![Vec::new(); schema.root_schema().get_fields().len()];
        (0..schema.num_columns())
            .for_each(|leaf| leaves[schema.get_column_root_idx(leaf)].push(leaf));
        let names = metadata.schema().fields().iter().map(|field| field.name().clone());
        Ok(Self { path, indexes: names.zip(0..).collect(), metadata, leaves })
    }

    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    pub fn data_type(&self, name: &str) -> Option<&DataType> {
        Some(self.fields()[*self.indexes.get(name)?].data_type())
    }

    /// The rows in each group.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as usize)
    }

    /// The footer's metadata for each part of a column in one row group.
    fn parts(&self, index: usize, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let all = self.metadata.metadata().row_group(group).columns();
        self.leaves[index].iter().filter_map(|&leaf| all.get(leaf))
    }

    pub fn chunks(&self, name: &str, group: usize) -> Result<Vec<ArrayRef>> {
        let index = self.indexes[name];
        // The decoder aborts if it cannot allocate, so its needs are checked first. It holds both
        // the pages and the values.
        let width = self.metadata.schema().field(index).data_type().primitive_width().unwrap_or(4);
        let sizes = self.parts(index, group).flat_map(|part| {
            [part.uncompressed_size(), part.num_values().saturating_mul(width as i64)]
        });
        let size = sizes.fold(0, i64::saturating_add);
        // A damaged footer can claim any size, so the error names the file.
        host_memory::ensure_available(size.try_into().unwrap_or(0))
            .map_err(|error| file::problem(&self.path, error))?;
        let chunks: Vec<_> = guarded(&self.path, |file| {
            let batches =
                ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
                    .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), [index]))
                    .with_row_groups(vec![group])
                    .with_batch_size(CHUNK_ROWS)
                    .build()?;
            batches.map(|batch| Ok(batch?.column(0).clone())).collect()
        })?;
        if self.lengths().nth(group) != Some(chunks.iter().map(|chunk| chunk.len()).sum()) {
            return Err(file::problem(&self.path, format!("column {name:?} is damaged")));
        }
        Ok(chunks)
    }

    /// What the footer says of each chunk of a column. `None` means that it does not say.
    pub fn null_counts(&self, name: &str) -> impl Iterator<Item = Option<u64>> {
        let (index, groups) = (self.indexes[name], self.metadata.metadata().num_row_groups());
        let parts = (0..groups).flat_map(move |group| self.parts(index, group));
        let optional = parts.filter(|part| part.column_descr().max_def_level() > 0);
        optional.map(|part| part.statistics()?.null_count_opt())
    }
}
