//! Decodes the wanted columns of a table's records.

use rusqlite::types::ValueRef;

use super::cell::Cell;
use super::pages::varint;

/// Where a wanted column is stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stored {
    AsRowId,
    /// A column of real numbers stores the whole ones as integers.
    At {
        place: usize,
        is_real: bool,
    },
}

/// A value's serial type, which tells its kind and length, and the offset of its end in the record.
#[derive(Clone, Copy, Default)]
struct Field {
    serial_type: usize,
    end: usize,
}

const fn len_bytes(serial_type: usize) -> usize {
    match serial_type {
        0..=4 => serial_type,
        5 => 6,
        6 | 7 => 8,
        _ => serial_type.saturating_sub(12) / 2,
    }
}

/// For the serial types of one byte.
static LENS_BYTES: [u8; 128] = {
    let (mut lens, mut serial_type) = ([0; 128], 0);
    while serial_type < lens.len() {
        lens[serial_type] = len_bytes(serial_type) as u8;
        serial_type += 1;
    }
    lens
};

impl Field {
    /// Nearly all integers. Their width changes from row to row, so it must not take a branch.
    #[inline(always)]
    fn usual_integer(self, record: &[u8]) -> Option<i64> {
        match (self.serial_type, record.get(..self.end)?.last_chunk()) {
            (1..=6, Some(&word)) => {
                let spare_bits = 64 - 8 * u32::from(LENS_BYTES[self.serial_type]);
                Some(i64::from_be_bytes(word) << spare_bits >> spare_bits)
            }
            (8 | 9, _) => Some(self.serial_type as i64 - 8),
            _ => None,
        }
    }

    #[inline(never)]
    fn value(self, record: &[u8], is_real: bool) -> Option<ValueRef<'_>> {
        let bytes = record.get(self.end - len_bytes(self.serial_type)..self.end)?;
        let whole = match self.serial_type {
            0 => return Some(ValueRef::Null),
            1..=6 => {
                let (&first, rest) = bytes.split_first()?;
                rest.iter().fold(first.cast_signed().into(), |sum, &byte| sum << 8 | i64::from(byte))
            }
            7 => return Some(ValueRef::Real(f64::from_be_bytes(*bytes.first_chunk()?))),
            8 | 9 => self.serial_type as i64 - 8,
            10 | 11 => return None,
            _ => return Some(ValueRef::Blob(bytes)),
        };
        Some(if is_real { ValueRef::Real(whole as f64) } else { ValueRef::Integer(whole) })
    }
}

pub(super) struct Decoder<const N: usize> {
    /// The wanted columns that the table has, each with its place among the wanted ones.
    columns: Vec<(usize, Stored)>,
    /// Those of the latest record.
    fields: Vec<Field>,
}

impl<const N: usize> Decoder<N> {
    pub fn new(columns: &[Option<Stored>]) -> Self {
        let present = columns.iter().enumerate().filter_map(|(slot, column)| Some((slot, (*column)?)));
        Self { columns: present.collect(), fields: Vec::new() }
    }

    /// Gives `visit` the wanted cells. `None` for a malformed record.
    #[inline(always)]
    pub fn decode(&mut self, id: i64, record: &[u8], visit: impl FnOnce([Cell<'_>; N])) -> Option<()> {
        self.read_header(record)?;
        let mut cells = [Cell(ValueRef::Null); N];
        for &(slot, column) in &self.columns {
            let Stored::At { place, is_real } = column else {
                cells[slot].0 = ValueRef::Integer(id);
                continue;
            };
            // A row that is older than its table's last columns lacks those.
            let Some(field) = self.fields.get(place) else { continue };
            match field.usual_integer(record) {
                Some(whole) if !is_real => cells[slot].0 = ValueRef::Integer(whole),
                _ => cells[slot].0 = field.value(record, is_real)?,
            }
        }
        visit(cells);
        Some(())
    }

    #[inline(always)]
    fn read_header(&mut self, record: &[u8]) -> Option<()> {
        let (header_bytes, rest) = varint(record)?;
        let header = record.get(..usize::try_from(header_bytes).ok()?)?;
        let (mut types, mut end) = (header.get(record.len() - rest.len()..)?, header.len());
        if types.is_ascii() {
            self.fields.resize(types.len(), Field::default());
            for (field, &serial_type) in self.fields.iter_mut().zip(types) {
                end += usize::from(LENS_BYTES[usize::from(serial_type) % LENS_BYTES.len()]);
                *field = Field { serial_type: serial_type.into(), end };
            }
        } else {
            self.fields.clear();
            while !types.is_empty() {
                let serial_type;
                (serial_type, types) =
                    varint(types).and_then(|(own, rest)| Some((usize::try_from(own).ok()?, rest)))?;
                end = end.checked_add(len_bytes(serial_type))?;
                self.fields.push(Field { serial_type, end });
            }
        }
        (end == record.len()).then_some(())
    }
}
