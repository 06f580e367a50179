//! One field of all rows of a table.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::cell::{Cell, Scalar};
use super::packed::{Block, Cells, Packed, View};
use super::text::{Interner, Text};

/// A column being filled.
pub struct Growing<C> {
    cells: Cells,
    cell: PhantomData<C>,
}

impl<C> Default for Growing<C> {
    fn default() -> Self {
        Self { cells: Cells::default(), cell: PhantomData }
    }
}

impl<C: Cell> Growing<C> {
    #[inline(always)]
    pub fn push(&mut self, row: usize, cell: C) {
        if let Some(value) = cell.split() {
            if C::NULLABLE && self.cells.len() != row {
                self.cells.pass_to(row);
            }
            self.cells.push(value.encode());
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> C {
        C::join(self.cells.get(row))
    }

    /// Adds the cells of `more` from `row` on.
    pub fn append(&mut self, row: usize, more: &Self) {
        self.cells.append(row, &more.cells);
    }

    pub fn freeze(self) -> Frozen<C> {
        Frozen { cells: Packed(self.cells.finish().into()), cell: PhantomData }
    }
}

/// A growing column of any type.
pub trait AnyColumn: Send {
    /// Adds the cells of a stored array from `row` on. Its strings are a dictionary with `i32` keys. `None` if they
    /// do not fit.
    fn extend(&mut self, row: usize, array: &ArrayRef, texts: &mut Interner) -> Option<()>;
    /// Whether rows may be left without a value.
    fn is_nullable(&self) -> bool;
    /// Replaces each text id `n` by `new_ids[n]`.
    fn retext(&mut self, new_ids: &[Text]);
    /// Drops all cells.
    fn clear(&mut self);
}

impl<C: Cell> AnyColumn for Growing<C> {
    fn extend(&mut self, row: usize, array: &ArrayRef, texts: &mut Interner) -> Option<()> {
        let is_null = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(_) if !C::NULLABLE => return None,
            Some(nulls) if nulls.null_count() == array.len() => return Some(()),
            Some(nulls) => nulls.iter().map(|is_valid| !is_valid).collect(),
            None => Vec::new(),
        };
        self.cells.extend(row, &C::Scalar::read(array, texts)?, &is_null);
        Some(())
    }

    fn is_nullable(&self) -> bool {
        C::NULLABLE
    }

    fn retext(&mut self, new_ids: &[Text]) {
        if C::Scalar::IS_TEXT {
            self.cells.map(|id| new_ids[id as usize].encode());
        }
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// A finished column.
#[derive(Clone)]
pub struct Frozen<C> {
    cells: Packed<Arc<[Block]>>,
    cell: PhantomData<C>,
}

impl<C: Cell> Frozen<C> {
    #[inline(always)]
    pub fn get(&self, row: usize) -> C {
        C::join(self.cells.get(row))
    }

    /// The block of that number.
    #[inline(always)]
    pub fn block(&self, number: usize) -> BlockOf<'_, C> {
        BlockOf(self.cells.view(number), PhantomData)
    }

    pub fn array(&self, rows: &[u32], texts: &ArrayRef) -> ArrayRef {
        // Memory that is never written costs nothing.
        if self.cells.is_all_null() && C::NULLABLE {
            let zeros = vec![Default::default(); rows.len()];
            return C::Scalar::array(zeros.into(), Some(NullBuffer::new_null(rows.len())), texts);
        }
        let cell = |&row: &u32| self.cells.get(row as usize);
        let values = rows.iter().map(cell).map(|(value, is_known)| if is_known || !C::NULLABLE { value } else { 0 });
        let nulls = C::NULLABLE.then(|| BooleanBuffer::collect_bool(rows.len(), |at| cell(&rows[at]).1));
        let nulls = nulls.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
        C::Scalar::array(Vec::from_iter(values.map(C::Scalar::native)).into(), nulls, texts)
    }
}

/// One block of a finished column.
#[derive(Clone, Copy)]
pub struct BlockOf<'a, C>(View<'a>, PhantomData<C>);

impl<C: Cell> BlockOf<'_, C> {
    #[inline(always)]
    pub fn get(self, row: usize) -> C {
        C::join(self.0.get(row))
    }
}
