//! Reads a table from first row to last.

use rayon::prelude::*;
use rusqlite::types::ValueRef;

use super::cell::Cell;
use super::database::Database;
use super::pages::Pages;
use super::record::{Decoder, Stored};
use crate::tables::builder::TraceBuilder;
use crate::tables::error::Failure;

/// No row is smaller, so a table whose ids span more has holes.
const MIN_ROW_BYTES: u64 = 4;
const PARTS_AT_ONCE: usize = 16;
const LEAST_PART_LEAVES: usize = 4;

/// A database's pages, a table's first, and where each column is, if it has it.
type Storage<'a> = (&'a Pages, usize, Vec<Option<Stored>>);

/// A column as its table declares it.
struct Declared {
    name: String,
    /// In capitals.
    type_name: String,
    has_default: bool,
    is_generated: bool,
    is_in_key: bool,
}

impl Declared {
    /// By SQLite's rules of affinity.
    fn is_real(&self) -> bool {
        let has = |words: &[&str]| words.iter().any(|word| self.type_name.contains(word));
        has(&["REAL", "FLOA", "DOUB"]) && !has(&["INT", "CHAR", "CLOB", "TEXT", "BLOB"])
    }
}

impl Database {
    /// Calls `visit` with the named cells of each row, in stored order. An absent table has no
    /// rows. An absent column, such as `""`, is null and costs nothing.
    #[inline]
    pub fn scan<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        mut visit: impl FnMut([Cell<'_>; N]),
    ) -> Result<(), Failure> {
        if !self.has_table(table) {
            return Ok(());
        }
        let Some((pages, root, stored)) = self.storage(table, &columns)? else {
            return self.query(table, &columns, &mut |cells| visit(std::array::from_fn(|place| cells[place])));
        };
        let mut decoder = Decoder::new(&stored);
        pages.each_stretch(root, |tree, leaves| {
            tree.each_row(leaves, |id, record| decoder.decode(id, record, &mut visit))
        })
    }

    /// The same on all threads. Consecutive rows make up a part, and `merge` is given the parts in order.
    pub fn scan_in_parts<Part: Default + Send, const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        visit: impl Fn(&mut Part, [Cell<'_>; N]) + Sync,
        mut merge: impl FnMut(Part) + Send,
    ) -> Result<(), Failure> {
        if !self.has_table(table) {
            return Ok(());
        }
        let Some((pages, root, stored)) = self.storage(table, &columns)? else {
            let mut whole = Part::default();
            self.query(table, &columns, &mut |cells| visit(&mut whole, std::array::from_fn(|place| cells[place])))?;
            merge(whole);
            return Ok(());
        };
        let mut unmerged: Vec<Box<Part>> = Vec::new();
        pages.each_stretch(root, |tree, leaves| {
            let read_part = |leaves: &[u32]| {
                let (mut part, mut decoder) = (Part::default(), Decoder::new(&stored));
                tree.each_row(
                    leaves,
                    #[inline(always)]
                    |id, record| {
                        decoder.decode(
                            id,
                            record,
                            #[inline(always)]
                            |cells| visit(&mut part, cells),
                        )
                    },
                )?;
                Some(Box::new(part))
            };
            let part_leaves = leaves.len().div_ceil(PARTS_AT_ONCE).max(LEAST_PART_LEAVES);
            let ((), parts) = rayon::join(
                || unmerged.drain(..).for_each(|part| merge(*part)),
                || leaves.par_chunks(part_leaves).with_max_len(1).map(read_part).collect::<Option<_>>(),
            );
            parts.map(|parts| unmerged = parts)
        })?;
        unmerged.into_iter().for_each(|part| merge(*part));
        Ok(())
    }

    /// Adds to `trace` what `visit` stores in the trace of each part. Returns what else it kept for each.
    pub fn scan_into<Kept: Default + Send, const N: usize>(
        &self,
        trace: &mut TraceBuilder,
        table: &str,
        columns: [&str; N],
        visit: impl Fn(&mut TraceBuilder, &mut Kept, [Cell<'_>; N]) + Sync,
    ) -> Result<Vec<Kept>, Failure> {
        let mut all_kept = Vec::new();
        let merge = |(part, kept)| {
            trace.append(part);
            all_kept.push(kept);
        };
        self.scan_in_parts(
            table,
            columns,
            #[inline(always)]
            |(part, kept), cells| visit(part, kept, cells),
            merge,
        )?;
        Ok(all_kept)
    }

    /// `None` if only SQLite can tell the values of `columns`.
    fn storage(&self, table: &str, columns: &[&str]) -> Result<Option<Storage<'_>>, Failure> {
        let one_number = |query: &str| self.connection.query_row(query, [table], |row| row.get::<_, u32>(0));
        let root = one_number("SELECT rootpage FROM sqlite_master WHERE type = 'table' AND name = ?1")? as usize;
        let Some(pages) = self.pages.as_ref().filter(|pages| pages.is_plain_table(root)) else { return Ok(None) };
        let query = "SELECT name, upper(type), coalesce(upper(dflt_value) != 'NULL', 0), hidden != 0, pk != 0 \
                     FROM pragma_table_xinfo(?1) ORDER BY cid";
        let declare = |row: &rusqlite::Row<'_>| {
            let (name, type_name, has_default, is_generated, is_in_key) = row.try_into()?;
            Ok(Declared { name, type_name, has_default, is_generated, is_in_key })
        };
        let declared: Vec<Declared> =
            self.connection.prepare(query)?.query_map([table], declare)?.collect::<Result<_, _>>()?;
        // A primary key is the row id, unless it has an index of its own.
        let is_keyed_by_id = one_number("SELECT count(*) FROM pragma_index_list(?1) WHERE origin = 'pk'")? == 0;
        let stored = |&name: &&str| match declared.iter().position(|own| own.name == name && !name.is_empty()) {
            None => Some(None),
            Some(place) if declared[place].is_in_key && is_keyed_by_id => Some(Some(Stored::AsRowId)),
            Some(place) if declared[place].has_default || declared[..=place].iter().any(|own| own.is_generated) => None,
            Some(place) => Some(Some(Stored::At { place, is_real: declared[place].is_real() })),
        };
        Ok(columns.iter().map(stored).collect::<Option<_>>().map(|stored| (pages, root, stored)))
    }

    fn query(&self, table: &str, columns: &[&str], visit: &mut dyn FnMut(&[Cell<'_>])) -> Result<(), Failure> {
        let present = self.columns(table)?;
        let selected = |&name: &&str| if present.contains(name) { format!("\"{name}\"") } else { "NULL".to_owned() };
        let list = Vec::from_iter(columns.iter().map(selected)).join(",");
        let mut statement = self.connection.prepare(&format!("SELECT {list} FROM \"{table}\" NOT INDEXED"))?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(&Vec::from_iter((0..columns.len()).map(|place| Cell(row.get_ref(place).unwrap_or(ValueRef::Null)))));
        }
        Ok(())
    }

    /// The number of rows whose `column` holds one of `values`. An absent table or column has none.
    pub fn count_among(&self, table: &str, column: &str, values: impl Iterator<Item = i64>) -> Result<u64, Failure> {
        let (mut wanted, mut count) = (Vec::from_iter(values), 0);
        wanted.sort_unstable();
        let visit = |own: &mut u64, [cell]: [Cell<'_>; 1]| {
            *own += u64::from(cell.int().is_some_and(|value| wanted.binary_search(&value).is_ok()))
        };
        self.scan_in_parts(table, [column], visit, |own| count += own)?;
        Ok(count)
    }

    /// The number of rows at most, if the table's row ids tell that without a scan; otherwise 0.
    pub fn rows_at_most(&self, table: &str) -> usize {
        let end = |which: &str| -> Option<i64> {
            self.connection.query_row(&format!("SELECT {which}(_rowid_) FROM \"{table}\""), [], |row| row.get(0)).ok()
        };
        let ids = self.has_table(table).then(|| end("min").zip(end("max"))).flatten();
        let span = ids.map(|(first, last)| last.abs_diff(first)).filter(|&span| span < self.size_bytes / MIN_ROW_BYTES);
        span.map_or(0, |span| span as usize + 1)
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;
    use rusqlite::types::Value;

    use super::*;
    use crate::input::{Input, Location};

    const COLUMNS: [&str; 6] = ["late", "id", "", "any", "real", "absent"];

    fn write(path: &std::path::Path, page_bytes: usize, key: &str) {
        let (connection, mut random) = (Connection::open(path).unwrap(), fastrand::Rng::with_seed(4));
        let schema = format!("PRAGMA page_size = {page_bytes}; CREATE TABLE t (id {key}, any, real DOUBLE); BEGIN");
        connection.execute_batch(&schema).unwrap();
        for index in 0..1500 {
            let any = match index % 5 {
                0 => Value::Null,
                1 => Value::Text("x".repeat(random.usize(..3000))),
                2 => Value::Real(random.f64()),
                _ => Value::Integer(random.i64(..) >> random.u32(..64)),
            };
            let id = random.i64(..) >> 12 << 12 >> (index % 2 * 20) & !0xfff | index;
            connection.execute("INSERT INTO t VALUES (?, ?, ?)", (id, any, index as f64 / 2.0)).unwrap();
        }
        let changes =
            "ALTER TABLE t ADD late; UPDATE t SET late = 7 WHERE id % 3 = 0; DELETE FROM t WHERE id % 7 = 0; COMMIT";
        connection.execute_batch(changes).unwrap();
    }

    fn open(path: &std::path::Path) -> Result<Database, Failure> {
        let location: Location = crate::discover(&[path.to_owned()]).unwrap().remove(0);
        Database::open(&mut Input::open(&location, &Default::default())?)
    }

    fn spell(cells: &[Cell<'_>]) -> String {
        let value = |cell: &Cell<'_>| cell.text().map_or_else(|| format!("{:?}", cell.0), Into::into);
        Vec::from_iter(cells.iter().map(value)).join("|")
    }

    #[test]
    fn the_pages_give_what_sqlite_gives() {
        for (page_bytes, key) in
            [(512, "INTEGER PRIMARY KEY"), (4096, "INT PRIMARY KEY"), (65536, "INTEGER PRIMARY KEY DESC")]
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            write(file.path(), page_bytes, key);
            let (database, mut ours, mut theirs) = (open(file.path()).unwrap(), Vec::new(), Vec::new());
            assert!(database.storage("t", &COLUMNS).unwrap().is_some());
            let mut parts: Vec<Vec<String>> = Vec::new();
            database
                .scan_in_parts(
                    "t",
                    COLUMNS,
                    |part: &mut Vec<_>, cells| part.push(spell(&cells)),
                    |part| parts.push(part),
                )
                .unwrap();
            database.scan("t", COLUMNS, |cells| ours.push(spell(&cells))).unwrap();
            database.query("t", &COLUMNS, &mut |cells| theirs.push(spell(cells))).unwrap();
            assert!(ours.len() > 1000 && ours == theirs && parts.len() > 1 && parts.concat() == theirs, "{key}");
        }
    }

    #[test]
    fn damaged_pages_give_rows_or_a_refusal() {
        let (file, mut random) = (tempfile::NamedTempFile::new().unwrap(), fastrand::Rng::with_seed(5));
        write(file.path(), 512, "INTEGER PRIMARY KEY");
        let (whole, mut refused) = (std::fs::read(file.path()).unwrap(), 0);
        for _ in 0..200 {
            let mut bytes = whole.clone();
            (0..20).for_each(|_| bytes[512 * random.usize(1..whole.len() / 512) + random.usize(..40)] = random.u8(..));
            std::fs::write(file.path(), bytes).unwrap();
            let mut count = 0;
            refused += usize::from(open(file.path()).and_then(|own| own.scan("t", COLUMNS, |_| count += 1)).is_err());
            assert!(count <= 2000);
        }
        assert!(refused > 100, "{refused}");
    }
}
