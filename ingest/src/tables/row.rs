//! What a table needs of its row type.

use arrow_array::ArrayRef;
use arrow_schema::Field;

use super::column::AnyColumn;

/// A row type. Only the `table!` macro in `schema` implements it.
pub trait Row: Copy + Default + 'static {
    /// The table's name in exports.
    const TABLE: &'static str;
    type Growing: Default + Send;
    type Frozen: Clone + Send + Sync;

    fn fields() -> Vec<Field>;
    fn push(self, columns: &mut Self::Growing, index: usize);
    fn each(columns: &mut Self::Growing) -> Vec<(&'static str, &mut dyn AnyColumn)>;
    fn append(columns: &mut Self::Growing, index: usize, more: &Self::Growing);
    fn peek(columns: &Self::Growing, index: usize) -> Self;
    fn freeze(columns: Self::Growing) -> Self::Frozen;
    fn get(columns: &Self::Frozen, index: usize) -> Self;
    /// Visits the first `len` rows of the block of that number, each with its index there.
    fn each_in_block(columns: &Self::Frozen, number: usize, len: usize, visit: impl FnMut(usize, Self));
    fn array(columns: &Self::Frozen, name: &str, rows: &[u32], texts: &ArrayRef) -> Option<ArrayRef>;
}
