//! The cells of a column, as numbers in little memory.
//!
//! Neighbouring rows have like times and ids, and often the same thread. A block of them therefore keeps the high bytes
//! that all share once, and only the low ones of each. That takes a third of the memory of plain arrays, and any cell
//! is still read in a few instructions.

/// A little under a power of two, so that a block with its spare word fills one of the allocator's sizes.
pub(super) const BLOCK_ROWS: usize = 1016;
const WORD_BYTES: usize = size_of::<i64>();
/// Single cells are packed only when there are so many, which spares the rows of one chunk of a file, as they move on.
const MOST_LOOSE_ROWS: usize = 8 * BLOCK_ROWS;

#[derive(Clone)]
pub(super) struct Block {
    high_bytes: i64,
    low_mask: i64,
    width_bytes: usize,
    /// `BLOCK_ROWS` times `width_bytes`, and a word more, so that each cell can be read as one.
    low_bytes: Box<[u8]>,
    null_bits: [u64; BLOCK_ROWS.div_ceil(64)],
}

impl Block {
    fn of_nulls() -> Self {
        Self::pack(&[], &[])
    }

    /// Rows beyond `values` are null, and those beyond `is_null` are not.
    fn pack(values: &[i64], is_null: &[bool]) -> Self {
        let is_null = &is_null[..is_null.len().min(values.len())];
        let (mixed, known) = values.split_at(is_null.len());
        let first = values.get(is_null.iter().take_while(|&&is_null| is_null).count()).copied().unwrap_or(0);
        let differing = known.iter().fold(0, |bits, value| bits | (value ^ first))
            | mixed
                .iter()
                .zip(is_null)
                .fold(0, |bits, (value, &is_null)| bits | (value ^ first) & (i64::from(is_null) - 1));
        let width_bytes = WORD_BYTES - differing.leading_zeros() as usize / 8;
        let low_mask = ((1i128 << (8 * width_bytes)) - 1) as i64;
        let mut low_bytes = vec![0; BLOCK_ROWS * width_bytes + WORD_BYTES].into_boxed_slice();
        match width_bytes {
            0 => {}
            1 => narrow::<1>(values, &mut low_bytes),
            2 => narrow::<2>(values, &mut low_bytes),
            3 => narrow::<3>(values, &mut low_bytes),
            4 => narrow::<4>(values, &mut low_bytes),
            _ => (0..).step_by(width_bytes).zip(values).for_each(|(at, value)| {
                low_bytes[at..at + WORD_BYTES].copy_from_slice(&value.to_le_bytes());
            }),
        }
        let mut null_bits = std::array::from_fn(|word| {
            u64::MAX.checked_shl(values.len().saturating_sub(64 * word) as u32).unwrap_or(0)
        });
        for (bits, flags) in null_bits.iter_mut().zip(is_null.chunks(64)) {
            *bits |= flags.iter().rev().fold(0, |bits, &is_null| bits << 1 | u64::from(is_null));
        }
        Self { high_bytes: first & !low_mask, low_mask, width_bytes, low_bytes, null_bits }
    }

    #[inline(always)]
    fn view(&self) -> View<'_> {
        let Self { high_bytes, low_mask, width_bytes, ref low_bytes, ref null_bits } = *self;
        View { high_bytes, low_mask, width_bytes, low_bytes, null_bits }
    }

    fn has_nulls(&self) -> bool {
        self.null_bits.iter().map(|bits| bits.count_ones() as usize).sum::<usize>()
            > 64 * self.null_bits.len() - BLOCK_ROWS
    }

    /// As [`pack`](Self::pack) takes them.
    fn unpack(&self) -> (Vec<i64>, Vec<bool>) {
        let view = self.view();
        let mut values = Vec::from_iter((0..BLOCK_ROWS).map(|row| view.get(row).0));
        let is_null = Vec::from_iter((0..if self.has_nulls() { BLOCK_ROWS } else { 0 }).map(|row| !view.get(row).1));
        values.iter_mut().zip(&is_null).for_each(|(value, &is_null)| *value = if is_null { 0 } else { *value });
        (values, is_null)
    }
}

/// A block's fields by value, so that a loop over its rows keeps them in registers.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    high_bytes: i64,
    low_mask: i64,
    width_bytes: usize,
    low_bytes: &'a [u8],
    null_bits: &'a [u64; BLOCK_ROWS.div_ceil(64)],
}

impl View<'_> {
    const OF_NULLS: Self =
        Self { high_bytes: 0, low_mask: 0, width_bytes: 0, low_bytes: &[0; WORD_BYTES], null_bits: &[u64::MAX; _] };

    /// The value in `row`, counted from the block's start, and whether there is one. It has no path
    /// that panics, which lets the optimiser drop the reads of unused fields.
    #[inline(always)]
    pub fn get(self, row: usize) -> (i64, bool) {
        let row = row.min(BLOCK_ROWS - 1);
        // SAFETY: `low_bytes` reaches a word past the start of every row of a block.
        let word = unsafe { self.low_bytes.as_ptr().add(row * self.width_bytes).cast::<i64>().read_unaligned() };
        (self.high_bytes | i64::from_le(word) & self.low_mask, self.null_bits[row / 64] >> (row % 64) & 1 == 0)
    }
}

fn narrow<const WIDTH: usize>(values: &[i64], low_bytes: &mut [u8]) {
    for (cell, value) in low_bytes.as_chunks_mut::<WIDTH>().0.iter_mut().zip(values) {
        cell.copy_from_slice(&value.to_le_bytes()[..WIDTH]);
    }
}

/// Whole blocks. Rows beyond them are null, so a column that a format never fills takes no memory.
#[derive(Clone, Default)]
pub(super) struct Packed<Blocks>(pub Blocks);

impl<Blocks: AsRef<[Block]>> Packed<Blocks> {
    #[inline(always)]
    pub fn get(&self, row: usize) -> (i64, bool) {
        match self.0.as_ref().get(row / BLOCK_ROWS) {
            Some(block) => block.view().get(row % BLOCK_ROWS),
            None => (0, false),
        }
    }

    /// The block of that number.
    #[inline(always)]
    pub fn view(&self, number: usize) -> View<'_> {
        self.0.as_ref().get(number).map_or(View::OF_NULLS, Block::view)
    }

    pub fn is_all_null(&self) -> bool {
        self.0.as_ref().is_empty()
    }
}

/// Cells that are being added, in the order of their rows. A row that is passed over is null.
#[derive(Default)]
pub(super) struct Cells {
    packed: Packed<Vec<Block>>,
    /// The rows after those.
    loose: Vec<i64>,
    /// For the loose rows, up to the last null.
    is_null: Vec<bool>,
}

impl Cells {
    #[inline(always)]
    fn packed_rows(&self) -> usize {
        self.packed.0.len() * BLOCK_ROWS
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.packed_rows() + self.loose.len()
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> (i64, bool) {
        match row.checked_sub(self.packed_rows()) {
            None => self.packed.get(row),
            Some(at) => self.loose.get(at).map_or((0, false), |&value| (value, self.is_null.get(at) != Some(&true))),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, value: i64) {
        if self.loose.len() == self.loose.capacity() {
            self.make_room();
        }
        self.loose.push(value);
    }

    #[cold]
    fn make_room(&mut self) {
        if self.loose.len() >= MOST_LOOSE_ROWS {
            self.pack_whole_blocks();
        }
        self.loose.reserve_exact(MOST_LOOSE_ROWS.saturating_sub(self.loose.len()));
    }

    fn pack_whole_blocks(&mut self) {
        let whole_rows = self.loose.len() - self.loose.len() % BLOCK_ROWS;
        for (first, values) in (0..).step_by(BLOCK_ROWS).zip(self.loose.chunks_exact(BLOCK_ROWS)) {
            self.packed.0.push(Block::pack(values, self.is_null.get(first..).unwrap_or_default()));
        }
        self.loose.drain(..whole_rows);
        self.is_null.drain(..whole_rows.min(self.is_null.len()));
    }

    /// Adds nulls until the next cell is that of `row`.
    #[inline(never)]
    pub fn pass_to(&mut self, row: usize) {
        if row - self.packed_rows() > MOST_LOOSE_ROWS {
            self.pad_loose(self.loose.len().next_multiple_of(BLOCK_ROWS).min(row - self.packed_rows()));
            self.pack_whole_blocks();
            self.packed.0.resize_with(row / BLOCK_ROWS, Block::of_nulls);
        }
        self.pad_loose(row - self.packed_rows());
    }

    fn pad_loose(&mut self, len: usize) {
        if len > self.loose.len() {
            self.is_null.resize(self.loose.len(), false);
            self.is_null.resize(len, true);
            self.loose.resize(len, 0);
        }
    }

    /// Adds cells from `row` on. Those beyond `is_null` have values.
    pub fn extend(&mut self, row: usize, mut values: &[i64], mut is_null: &[bool]) {
        if values.is_empty() {
            return;
        }
        self.pass_to(row);
        self.pack_whole_blocks();
        while !values.is_empty() {
            let count = values.len().min(BLOCK_ROWS - self.loose.len());
            let (own_values, own_nulls);
            ((own_values, values), (own_nulls, is_null)) =
                (values.split_at(count), is_null.split_at(count.min(is_null.len())));
            if count == BLOCK_ROWS {
                self.packed.0.push(Block::pack(own_values, own_nulls));
                continue;
            }
            if !own_nulls.is_empty() {
                self.is_null.resize(self.loose.len(), false);
                self.is_null.extend_from_slice(own_nulls);
            }
            self.loose.extend_from_slice(own_values);
            self.pack_whole_blocks();
        }
    }

    /// Adds the cells of `more` from `row` on.
    pub fn append(&mut self, row: usize, more: &Self) {
        for (first, block) in (row..).step_by(BLOCK_ROWS).zip(&more.packed.0) {
            let (values, is_null) = block.unpack();
            self.extend(first, &values, &is_null);
        }
        self.extend(row + more.packed_rows(), &more.loose, &more.is_null);
    }

    /// Changes each value. `change` is also given a 0 for a null.
    pub fn map(&mut self, change: impl Fn(i64) -> i64) {
        let change_all = |values: &mut [i64]| values.iter_mut().for_each(|value| *value = change(*value));
        for block in &mut self.packed.0 {
            if block.width_bytes == 0 {
                block.high_bytes = change(block.high_bytes);
            } else {
                let (mut values, is_null) = block.unpack();
                change_all(&mut values);
                *block = Block::pack(&values, &is_null);
            }
        }
        change_all(&mut self.loose);
    }

    pub fn finish(mut self) -> Vec<Block> {
        self.pack_whole_blocks();
        self.packed.0.extend((!self.loose.is_empty()).then(|| Block::pack(&self.loose, &self.is_null)));
        self.packed.0
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Runs of nulls, of one value, of close values and of any values, some longer than all limits.
    fn random_cells(random: &mut Rng) -> Vec<Option<i64>> {
        let mut cells = Vec::new();
        for _ in 0..random.usize(..6) {
            let (first, bits, null_share) = (random.i64(..), random.u32(..=64), [0.0, 0.5, 1.0][random.usize(..3)]);
            for _ in 0..random.usize(..3 * MOST_LOOSE_ROWS) >> random.u32(..10) {
                let offset = random.u64(..).checked_shr(bits).unwrap_or(0);
                cells.push((random.f64() >= null_share).then(|| first.wrapping_add_unsigned(offset)));
            }
        }
        cells
    }

    fn pushed(cells: &[Option<i64>]) -> Cells {
        let mut column = Cells::default();
        for (row, value) in cells.iter().enumerate().filter_map(|(row, cell)| Some((row, (*cell)?))) {
            column.pass_to(row);
            column.push(value);
        }
        column
    }

    #[test]
    fn every_cell_comes_back_however_it_went_in() {
        let mut random = Rng::with_seed(5);
        for _ in 0..60 {
            let (first, second) = (random_cells(&mut random), random_cells(&mut random));
            let mut column = pushed(&first);
            column.append(first.len(), &pushed(&second));
            column.map(|value| value ^ 0x155);
            let all = Vec::from_iter(first.iter().chain(&second).map(|cell| cell.map(|value| value ^ 0x155)));
            let as_cell = |(value, is_known): (i64, bool)| is_known.then_some(value);
            assert!(all.iter().enumerate().all(|(row, &cell)| as_cell(column.get(row)) == cell));

            let packed = Packed(column.finish());
            assert!(all.iter().enumerate().all(|(row, &cell)| as_cell(packed.get(row)) == cell));
        }
    }

    #[test]
    fn close_times_take_only_the_bytes_in_which_they_differ() {
        let times_ns = Vec::from_iter((0..1000).map(|row| (1 << 60) + 900 * row));
        assert_eq!(Block::pack(&times_ns, &[]).width_bytes, 3);
        assert_eq!(Block::pack(&[0, 77, 0, 77], &[true, false, true]).width_bytes, 0);
    }
}
