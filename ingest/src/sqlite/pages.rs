//! Walks a table's B-tree in the file itself, by <https://www.sqlite.org/fileformat2.html>.
//!
//! SQLite's virtual machine takes several times as long to hand over the same rows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::input::Mapped;
use crate::tables::error::Failure;

const INTERIOR: u8 = 5;
const LEAF: u8 = 13;
const UTF_8: usize = 1;
/// So much of the file is in memory at most.
const RESIDENT_BYTES: usize = 8 << 20;
/// These lie far apart, and the kernel maps the neighbours of each page that is read.
const PARENTS_IN_MEMORY: usize = 16;

fn damaged() -> Failure {
    Failure::corrupt("a table of this SQLite database is malformed")
}

/// A number of one to nine bytes, and what follows it.
#[inline(always)]
pub(super) fn varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 8 {
            return Some((value << 8 | u64::from(byte), &bytes[9..]));
        }
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some((value, &bytes[index + 1..]));
        }
    }
    None
}

#[inline(always)]
fn number<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    Some(bytes.get(at..)?.first_chunk::<BYTES>()?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

pub(super) struct Pages {
    mapped: Mapped,
    page_bytes: usize,
    /// Without the room that an extension may keep at the end of each.
    usable_bytes: usize,
}

impl Pages {
    /// `None` for a database whose texts are UTF-16.
    pub fn of(mapped: Mapped) -> Option<Self> {
        let header = mapped.bytes();
        let page_bytes = number::<2>(header, 16).map(|size| if size == 1 { 1 << 16 } else { size })?;
        let usable_bytes = page_bytes.checked_sub(number::<1>(header, 20)?).filter(|&bytes| bytes >= 480)?;
        (number::<4>(header, 56)? == UTF_8).then_some(Self { mapped, page_bytes, usable_bytes })
    }

    /// Pages are counted from 1.
    fn page(&self, number: usize) -> Option<&[u8]> {
        self.mapped.bytes().get(number.checked_sub(1)?.checked_mul(self.page_bytes)?..)?.get(..self.usable_bytes)
    }

    /// Whether it has row ids. Any other table is stored like an index.
    pub fn is_plain_table(&self, root: usize) -> bool {
        root > 1 && self.page(root).is_some_and(|page| matches!(page[0], INTERIOR | LEAF))
    }

    /// Gives `walk` the leaves of a table in order, a few megabytes of them at a time. It returns `None` if they are malformed.
    pub fn each_stretch(
        &self,
        root: usize,
        mut walk: impl FnMut(&Tree<'_>, &[u32]) -> Option<()>,
    ) -> Result<(), Failure> {
        let is_seen = (0..=self.mapped.bytes().len() / self.page_bytes).map(|_| AtomicBool::new(false)).collect();
        let tree = Tree { pages: self, is_seen };
        let outcome = tree.leaves(root).and_then(|leaves| {
            leaves.chunks(RESIDENT_BYTES / self.page_bytes).try_for_each(|stretch| {
                let outcome = walk(&tree, stretch);
                self.mapped.release_all();
                outcome
            })
        });
        self.mapped.check_whole()?;
        outcome.ok_or_else(damaged)
    }
}

/// One walk through a table, which threads can share.
pub(super) struct Tree<'p> {
    pages: &'p Pages,
    /// A page that comes twice would count its rows twice, or close a circle.
    is_seen: Vec<AtomicBool>,
}

/// The offsets of the cells of a page of this kind.
#[inline(always)]
fn cells(page: &[u8], kind: u8) -> Option<impl Iterator<Item = usize>> {
    let pointers = page.get(if kind == LEAF { 8 } else { 12 }..)?.get(..2 * number::<2>(page, 3)?)?;
    (page[0] == kind).then(|| pointers.as_chunks().0.iter().map(|&pointer| usize::from(u16::from_be_bytes(pointer))))
}

impl<'p> Tree<'p> {
    fn claim(&self, page_number: usize) -> Option<&'p [u8]> {
        self.pages
            .page(page_number)
            .filter(|_| self.is_seen.get(page_number).is_some_and(|seen| !seen.swap(true, Relaxed)))
    }

    /// All leaves are equally deep, so only the first of a level need be looked at.
    fn leaves(&self, root: usize) -> Option<Vec<u32>> {
        let mut level = vec![root as u32];
        while self.pages.page(level[0] as usize)?[0] == INTERIOR {
            for (count, parent) in (1..).zip(std::mem::take(&mut level)) {
                let page = self.claim(parent as usize)?;
                for at in cells(page, INTERIOR)?.chain([8]) {
                    level.push(number::<4>(page, at)? as u32);
                }
                if count % PARENTS_IN_MEMORY == 0 {
                    self.pages.mapped.release_all();
                }
            }
        }
        Some(level)
    }

    /// Gives `visit` the id and the record of each row of `leaves`, in order. It returns `None` for a malformed one.
    #[inline(always)]
    pub fn each_row(&self, leaves: &[u32], mut visit: impl FnMut(i64, &[u8]) -> Option<()>) -> Option<()> {
        let mut gathered;
        for &leaf in leaves {
            let page = self.claim(leaf as usize)?;
            // Cells are stored from the page's end backwards, which defeats the processor's prefetching.
            std::hint::black_box(page.iter().step_by(64).fold(0, |all, byte| all | byte));
            for cell in cells(page, LEAF)? {
                let (len_bytes, rest) = varint(page.get(cell..)?)?;
                let (id, rest) = varint(rest)?;
                let record = match usize::try_from(len_bytes).ok()? {
                    len_bytes if len_bytes <= page.len() - 35 => rest.get(..len_bytes)?,
                    len_bytes => {
                        gathered = self.gather(rest, len_bytes)?;
                        &gathered
                    }
                };
                visit(id as i64, record)?;
            }
        }
        Some(())
    }

    /// Joins a record that begins in its cell, and goes on in a chain of pages.
    #[cold]
    fn gather(&self, cell: &[u8], len_bytes: usize) -> Option<Vec<u8>> {
        let usable_bytes = self.pages.usable_bytes;
        let least_bytes = (usable_bytes - 12) * 32 / 255 - 23;
        let own_bytes = Some(least_bytes + (len_bytes - least_bytes) % (usable_bytes - 4))
            .filter(|&bytes| bytes <= usable_bytes - 35)
            .unwrap_or(least_bytes);
        let mut record = cell.get(..own_bytes)?.to_vec();
        let mut next = number::<4>(cell, own_bytes)?;
        while record.len() < len_bytes {
            let page = self.claim(next)?;
            record.extend_from_slice(&page[4..page.len().min((len_bytes - record.len()).saturating_add(4))]);
            next = number::<4>(page, 0)?;
        }
        Some(record)
    }
}
