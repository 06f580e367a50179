//! Hands Arrow batches to Polars, and reads small results back.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::types::{UInt8Type, UInt32Type};
use kernscope_ingest::{GpuRow, Table};
use polars::prelude::*;
use polars_arrow::ffi::{ArrowArray, ArrowSchema, import_array_from_c, import_field_from_c};

use crate::base::error::{Error, Result};

/// These rows of the named columns of `table`. A dictionary column becomes its `u32` keys:
/// queries group by those, and only the few resulting names are ever spelled out.
pub(crate) fn arrow_columns(table: &Table<GpuRow>, columns: &[&str], rows: &[u32]) -> Result<Vec<Column>> {
    let column = |&name: &&str| -> Result<Column> {
        let array = table.column(name, rows).ok_or_else(|| Error::Query(format!("no column {name}")))?;
        let series = if let Some(labels) = array.as_dictionary_opt::<UInt8Type>() {
            // Polars is built without 8-bit integers.
            import(name, &labels.keys().unary::<_, UInt32Type>(u32::from))
        } else {
            import(name, array.as_any_dictionary_opt().map_or(array.as_ref(), |texts| texts.keys()))
        };
        Ok(series?.into_column())
    };
    columns.iter().map(column).collect()
}

fn import(name: &str, array: &dyn Array) -> Result<Series> {
    let schema = FFI_ArrowSchema::try_from(array.data_type()).map_err(|error| Error::Query(error.to_string()))?;
    let exported = FFI_ArrowArray::new(&array.to_data());
    // SAFETY: both libraries declare these as the `repr(C)` structs of the Arrow C data interface,
    // so the layouts are the same. arrow-rs has just filled them from a valid array, and moving
    // them hands over the duty to call each release callback exactly once.
    let imported = unsafe {
        let field = import_field_from_c(&std::mem::transmute::<FFI_ArrowSchema, ArrowSchema>(schema))?;
        import_array_from_c(std::mem::transmute::<FFI_ArrowArray, ArrowArray>(exported), field.dtype)?
    };
    Ok(Series::from_arrow(name.into(), imported)?)
}

/// A result column of any integer type.
pub(crate) fn integers(frame: &DataFrame, column: &str) -> Result<Vec<Option<i64>>> {
    Ok(frame.column(column)?.cast(&DataType::Int64)?.i64()?.iter().collect())
}

/// A result column of any integer type that has no nulls, such as a count or a key.
pub(crate) fn known_integers(frame: &DataFrame, column: &str) -> Result<Vec<i64>> {
    let values: Option<_> = integers(frame, column)?.into_iter().collect();
    values.ok_or_else(|| Error::Query(format!("a null in {column}")))
}

/// Several such columns.
pub(crate) fn integer_columns<const N: usize>(frame: &DataFrame, names: [&str; N]) -> Result<[Vec<i64>; N]> {
    let mut columns = [const { Vec::new() }; N];
    for (column, name) in columns.iter_mut().zip(names) {
        *column = known_integers(frame, name)?;
    }
    Ok(columns)
}
