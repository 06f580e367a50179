//! Typed tables of packed columns.
//!
//! A reader pushes plain row structs into a [`TableBuilder`]. The finished [`Table`] gives them
//! back as rows, for sweeps, or as Arrow arrays, for queries and export.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray, RecordBatch};
use arrow_schema::Schema;

use super::column::AnyColumn;
use super::packed::BLOCK_ROWS;
use super::row::Row;
use super::text::Text;

/// A table that is still being read.
#[derive(Default)]
pub(crate) struct TableBuilder<R: Row> {
    columns: R::Growing,
    len: usize,
}

impl<R: Row> TableBuilder<R> {
    #[inline(always)]
    pub fn push(&mut self, row: R) {
        row.push(&mut self.columns, self.len);
        self.len += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Replaces each text id `n` by `new_ids[n]`.
    pub fn retext(&mut self, new_ids: &[Text]) {
        R::each(&mut self.columns).into_iter().for_each(|(_, column)| column.retext(new_ids));
    }

    /// Adds the rows of `more`, whose text ids `new_ids` translates into this table's.
    pub fn append(&mut self, mut more: Self, new_ids: &[Text]) {
        if more.is_empty() {
            return;
        }
        more.retext(new_ids);
        R::append(&mut self.columns, self.len, &more.columns);
        self.len += more.len;
    }

    /// Gives an empty table `count` rows, whose cells the caller must add to each of the columns.
    pub fn add_by_columns(&mut self, count: usize) -> Vec<(&'static str, &mut dyn AnyColumn)> {
        self.len = count;
        R::each(&mut self.columns)
    }

    /// Makes a nullable column null in every row, without touching the others.
    pub fn forget(&mut self, column: &str) {
        for (_, cells) in R::each(&mut self.columns).into_iter().filter(|(name, _)| *name == column) {
            debug_assert!(cells.is_nullable());
            cells.clear();
        }
    }

    pub fn into_rows(self) -> Vec<R> {
        let columns = R::freeze(self.columns);
        (0..self.len).map(|index| R::get(&columns, index)).collect()
    }

    /// Edits every row, for facts that only turn up later in the input.
    pub fn revise(&mut self, mut edit: impl FnMut(&mut R)) {
        let old = std::mem::take(self);
        let columns = R::freeze(old.columns);
        for index in 0..old.len {
            let mut row = R::get(&columns, index);
            edit(&mut row);
            self.push(row);
        }
    }

    /// Looks at every row.
    #[inline(always)]
    pub fn inspect(&self, mut look: impl FnMut(&R)) {
        for index in 0..self.len {
            look(&R::peek(&self.columns, index));
        }
    }

    pub fn finish(self, texts: &Arc<LargeStringArray>) -> Table<R> {
        Table { columns: R::freeze(self.columns), len: self.len, texts: Arc::clone(texts) }
    }
}

/// One finished table of a [`Trace`](crate::Trace). Rows keep the input's order.
#[derive(Clone)]
pub struct Table<R: Row> {
    columns: R::Frozen,
    len: usize,
    texts: Arc<LargeStringArray>,
}

impl<R: Row> Table<R> {
    /// A table of the same trace that holds `rows` instead.
    pub fn with_rows(&self, rows: impl Iterator<Item = R>) -> Self {
        let mut table = TableBuilder::default();
        rows.for_each(|row| table.push(row));
        table.finish(&self.texts)
    }

    /// For a table that was finished before its trace's strings were.
    pub(crate) fn with_texts(self, texts: &Arc<LargeStringArray>) -> Self {
        Self { texts: Arc::clone(texts), ..self }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The row at `index`, which must be below [`len`](Self::len).
    #[inline(always)]
    pub fn row(&self, index: usize) -> R {
        debug_assert!(index < self.len);
        R::get(&self.columns, index)
    }

    /// Every row. Columns that the caller does not look at cost nothing in an optimised build.
    #[inline(always)]
    pub fn rows(&self) -> impl ExactSizeIterator<Item = R> + Clone + '_ {
        Rows { table: self, indices: 0..self.len }
    }

    /// What `wanted` takes from each row and its index. For a hot pass, this beats `filter` or
    /// `enumerate` on [`rows`](Self::rows), which hand on whole rows and so read every column.
    /// It may run a thousand rows ahead.
    #[inline(always)]
    pub fn pick<T>(&self, mut wanted: impl FnMut(usize, R) -> Option<T>) -> impl Iterator<Item = T> {
        (0..self.len).step_by(BLOCK_ROWS).flat_map(move |first| {
            let mut found = Vec::new();
            self.each_in_block(first, &mut |index, row| {
                if let Some(picked) = wanted(index, row) {
                    found.reserve(BLOCK_ROWS * usize::from(found.is_empty()));
                    found.push(picked);
                }
            });
            found
        })
    }

    /// Whether `holds` for any row.
    #[inline(always)]
    pub fn any(&self, mut holds: impl FnMut(R) -> bool) -> bool {
        self.pick(
            #[inline(always)]
            |_, row| holds(row).then_some(()),
        )
        .next()
        .is_some()
    }

    /// The earliest start and the latest end that `times_ns` gives for any row.
    #[inline(always)]
    pub fn extent_ns(&self, times_ns: impl Fn(R) -> (i64, i64)) -> Option<(i64, i64)> {
        let (mut first_ns, mut last_ns) = (i64::MAX, i64::MIN);
        self.each(
            #[inline(always)]
            |_, row| {
                let (start_ns, end_ns) = times_ns(row);
                (first_ns, last_ns) = (first_ns.min(start_ns), last_ns.max(end_ns));
            },
        );
        (!self.is_empty()).then_some((first_ns, last_ns))
    }

    /// Visits every row with its index, in the quickest way.
    #[inline(always)]
    pub fn each(&self, mut visit: impl FnMut(usize, R)) {
        for first in (0..self.len).step_by(BLOCK_ROWS) {
            self.each_in_block(first, &mut visit);
        }
    }

    #[inline(always)]
    fn each_in_block(&self, first: usize, visit: &mut impl FnMut(usize, R)) {
        let len = BLOCK_ROWS.min(self.len - first);
        R::each_in_block(
            &self.columns,
            first / BLOCK_ROWS,
            len,
            #[inline(always)]
            |offset, row| visit(first + offset, row),
        );
    }

    /// These rows of a column as Arrow. The key of a dictionary column is the value's
    /// [`Text::id`], or its label's discriminant.
    pub fn column(&self, name: &str, rows: &[u32]) -> Option<ArrayRef> {
        let texts: ArrayRef = self.texts.clone();
        R::array(&self.columns, name, rows, &texts)
    }
}

/// A table of any rows, for export.
pub(crate) trait AnyTable: Send + Sync {
    /// Its name in exports, such as `gpu`.
    fn name(&self) -> &'static str;
    fn row_count(&self) -> usize;
    fn batch(&self, rows: Range<usize>) -> RecordBatch;

    fn whole(&self) -> RecordBatch {
        self.batch(0..self.row_count())
    }
}

impl<R: Row> AnyTable for Table<R> {
    fn name(&self) -> &'static str {
        R::TABLE
    }

    fn row_count(&self) -> usize {
        self.len
    }

    fn batch(&self, rows: Range<usize>) -> RecordBatch {
        let (fields, rows) = (R::fields(), Vec::from_iter(rows.map(|row| row as u32)));
        let columns = fields.iter().filter_map(|field| self.column(field.name(), &rows)).collect();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
            .expect("fields and arrays come from one declaration")
    }
}

/// A mapped range would do, but its loops are not inlined, and then every column is read.
#[derive(Clone)]
struct Rows<'a, R: Row> {
    table: &'a Table<R>,
    indices: Range<usize>,
}

impl<R: Row> Iterator for Rows<'_, R> {
    type Item = R;

    #[inline(always)]
    fn next(&mut self) -> Option<R> {
        let index = self.indices.next()?;
        Some(self.table.row(index))
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl<R: Row> ExactSizeIterator for Rows<'_, R> {}
