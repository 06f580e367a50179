//! A table that others refer to.

use super::cell::Cell;
use super::database::Database;
use crate::tables::Text;
use crate::tables::error::Failure;

/// Values by the id of their row. Ids are nearly always consecutive, which makes most look-ups one step.
pub(crate) struct ById<T>(Vec<(i64, T)>);

impl<T> ById<T> {
    fn new(mut rows: Vec<(i64, T)>) -> Self {
        rows.sort_unstable_by_key(|&(id, _)| id);
        Self(rows)
    }

    #[inline]
    pub fn get(&self, id: Option<i64>) -> Option<&T> {
        let id = id?;
        let guess = self.0.get(id.wrapping_sub(self.0.first()?.0) as usize).filter(|row| row.0 == id);
        guess.or_else(|| self.0.get(self.0.binary_search_by_key(&id, |row| row.0).ok()?)).map(|(_, value)| value)
    }
}

impl<T> Default for ById<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// The values that `value` takes from a table's rows, by the first of `columns`.
pub(crate) fn by_id<T, const N: usize>(
    database: &Database,
    table: &str,
    columns: [&str; N],
    mut value: impl FnMut([Cell<'_>; N]) -> Option<T>,
) -> Result<ById<T>, Failure> {
    let mut rows = Vec::new();
    database.scan(table, columns, |cells| rows.extend(cells[0].int().zip(value(cells))))?;
    Ok(ById::new(rows))
}

/// The texts that ids have stood for so far, in one trace.
#[derive(Default)]
pub(crate) struct Names(foldhash::HashMap<Option<i64>, Option<Text>>);

impl Names {
    /// `intern` is asked once for each id.
    #[inline(always)]
    pub fn of(&mut self, id: Cell<'_>, intern: impl FnOnce() -> Option<Text>) -> Option<Text> {
        match self.0.get(&id.int()) {
            Some(&known) => known,
            None => *self.0.entry(id.int()).or_insert(intern()),
        }
    }
}
