//! Decodes the wanted columns of a table's records.

use rusqlite::types::ValueRef;

use super::cell::Cell;
use super::pages::varint;

/// Where a wanted column is stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stored {
    Nowhere,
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
    /// The width of a column's integers changes from row to row, so it must not take a branch.
    #[inline(always)]
    fn value(self, record: &[u8]) -> Option<ValueRef<'_>> {
        match (self.serial_type, record.get(..self.end)?.last_chunk()) {
            (1..=6, Some(&word)) => {
                let spare_bits = 64 - 8 * u32::from(LENS_BYTES[self.serial_type]);
                Some(ValueRef::Integer(i64::from_be_bytes(word) << spare_bits >> spare_bits))
            }
            (8 | 9, _) => Some(ValueRef::Integer(self.serial_type as i64 - 8)),
            _ => self.other_value(record),
        }
    }

    #[inline(never)]
    fn other_value(self, record: &[u8]) -> Option<ValueRef<'_>> {
        let bytes = record.get(self.end - len_bytes(self.serial_type)..self.end)?;
        Some(match self.serial_type {
            0 => ValueRef::Null,
            1..=6 => {
                let (&first, rest) = bytes.split_first()?;
                ValueRef::Integer(rest.iter().fold(first.cast_signed().into(), |sum, &byte| sum << 8 | i64::from(byte)))
            }
            7 => ValueRef::Real(f64::from_be_bytes(*bytes.first_chunk()?)),
            ..12 => return None,
            _ => ValueRef::Blob(bytes),
        })
    }
}

pub(super) struct Decoder<const N: usize> {
    columns: [Stored; N],
    /// Those of the latest record.
    fields: Vec<Field>,
}

impl<const N: usize> Decoder<N> {
    pub fn new(columns: [Stored; N]) -> Self {
        Self { columns, fields: Vec::new() }
    }

    /// `None` for a malformed record.
    #[inline(always)]
    pub fn cells<'r>(&mut self, id: i64, record: &'r [u8]) -> Option<[Cell<'r>; N]> {
        self.read_header(record)?;
        let mut cells = [Cell(ValueRef::Null); N];
        for (cell, &column) in cells.iter_mut().zip(&self.columns) {
            cell.0 = match column {
                Stored::Nowhere => continue,
                Stored::AsRowId => ValueRef::Integer(id),
                // A row that is older than its table's last columns lacks those.
                Stored::At { place, is_real } => {
                    match self.fields.get(place).copied().unwrap_or_default().value(record)? {
                        ValueRef::Integer(whole) if is_real => ValueRef::Real(whole as f64),
                        value => value,
                    }
                }
            };
        }
        Some(cells)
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
