//! Reads a table from first row to last; a large one on all threads, by ranges of row ids.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use rayon::prelude::*;
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Row};

use super::{Cell, Database, connect};
use crate::error::Failure;

/// What a thread fetches at a time. A table of two such blocks or fewer is read on one thread.
const BLOCK_ROWS: i64 = 1 << 13;
/// No row is smaller, so a table whose ids span more has holes that would make most blocks empty.
const MIN_ROW_BYTES: u64 = 4;

/// The query for those of the wanted columns that a table has.
struct Query<const N: usize> {
    sql: String,
    /// For each column of a result row, its place among the wanted ones.
    places: Vec<usize>,
}

impl<const N: usize> Query<N> {
    #[inline(always)]
    fn cells<'a>(&self, value_at: impl Fn(usize) -> ValueRef<'a>) -> [Cell<'a>; N] {
        let mut cells = [Cell(ValueRef::Null); N];
        self.places.iter().enumerate().for_each(|(column, &place)| cells[place] = Cell(value_at(column)));
        cells
    }

    fn width(&self) -> usize {
        self.places.len().max(1)
    }
}

#[inline]
fn value_of<'a>(row: &'a Row<'_>, place: usize) -> ValueRef<'a> {
    row.get_ref(place).unwrap_or(ValueRef::Null)
}

/// One thread's connection, and the values of the rows that it fetched last.
struct Fetcher {
    connection: Connection,
    values: Vec<Value>,
}

impl Fetcher {
    fn fetch(&mut self, sql: &str, width: usize, first_id: i64) -> rusqlite::Result<()> {
        let mut statement = self.connection.prepare(&format!("{sql} WHERE _rowid_ BETWEEN ?1 AND ?2"))?;
        let mut rows = statement.query([first_id, first_id.saturating_add(BLOCK_ROWS - 1)])?;
        while let Some(row) = rows.next()? {
            self.values.extend((0..width).map(|place| match value_of(row, place) {
                ValueRef::Integer(integer) => Value::Integer(integer),
                // As a blob, a text need not be valid UTF-8.
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
                ValueRef::Real(real) => Value::Real(real),
                ValueRef::Null => Value::Null,
            }));
        }
        Ok(())
    }
}

impl Database {
    /// Calls `visit` with the named cells of each row, in stored order. An absent table has no
    /// rows. An absent column, such as `""`, is null and costs nothing.
    pub fn scan<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut([Cell<'_>; N]),
    ) -> Result<(), Failure> {
        if !self.has_table(table) {
            return Ok(());
        }
        let present: HashSet<String> = self
            .connection
            .prepare("SELECT name FROM pragma_table_info(?1) WHERE name != ''")?
            .query_map([table], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let places: Vec<usize> = (0..N).filter(|&place| present.contains(columns[place])).collect();
        let selected: Vec<String> = places.iter().map(|&place| format!("\"{}\"", columns[place])).collect();
        let list = if selected.is_empty() { "NULL".to_owned() } else { selected.join(",") };
        let query = Query { sql: format!("SELECT {list} FROM \"{table}\" NOT INDEXED"), places };

        let hides_row_ids = present.iter().any(|name| name.eq_ignore_ascii_case("_rowid_"));
        if let Some((uri, ids)) = self.uri.as_ref().filter(|_| !hides_row_ids).zip(self.ids_worth_sharing(table)) {
            return scan_in_parallel(uri, &query, ids, visit);
        }
        let mut statement = self.connection.prepare(&query.sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(query.cells(|place| value_of(row, place)));
        }
        Ok(())
    }

    /// The number of rows at most, if the table's row ids tell that without a scan; otherwise 0.
    pub fn rows_at_most(&self, table: &str) -> usize {
        self.dense_ids(table).map_or(0, |ids| ids.end().abs_diff(*ids.start()) as usize + 1)
    }

    fn ids_worth_sharing(&self, table: &str) -> Option<RangeInclusive<i64>> {
        let is_large = |ids: &RangeInclusive<i64>| ids.end() - ids.start() >= 2 * BLOCK_ROWS;
        self.dense_ids(table).filter(|ids| is_large(ids) && rayon::current_num_threads() > 1)
    }

    fn dense_ids(&self, table: &str) -> Option<RangeInclusive<i64>> {
        let end = |which: &str| -> Option<i64> {
            self.connection.query_row(&format!("SELECT {which}(_rowid_) FROM \"{table}\""), [], |row| row.get(0)).ok()
        };
        let (first, last) = self.has_table(table).then(|| end("min").zip(end("max")))??;
        (first <= last && last.abs_diff(first) < self.size_bytes / MIN_ROW_BYTES).then_some(first..=last)
    }
}

fn scan_in_parallel<const N: usize>(
    uri: &str,
    query: &Query<N>,
    ids: RangeInclusive<i64>,
    mut visit: impl FnMut([Cell<'_>; N]),
) -> Result<(), Failure> {
    let first_ids: Vec<i64> = ids.step_by(BLOCK_ROWS as usize).collect();
    let mut fetchers = (0..rayon::current_num_threads().min(first_ids.len()))
        .map(|_| Ok(Fetcher { connection: connect(uri)?, values: Vec::new() }))
        .collect::<rusqlite::Result<Vec<_>>>()?;
    for first_ids in first_ids.chunks(fetchers.len()) {
        let fetch = |(fetcher, &first_id): (&mut Fetcher, _)| fetcher.fetch(&query.sql, query.width(), first_id);
        fetchers.par_iter_mut().zip(first_ids).try_for_each(fetch)?;
        for Fetcher { values, .. } in &mut fetchers {
            values.chunks_exact(query.width()).for_each(|row| visit(query.cells(|place| (&row[place]).into())));
            values.clear();
        }
    }
    Ok(())
}
