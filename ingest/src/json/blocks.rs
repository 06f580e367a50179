//! Compares 32 bytes with a stencil at once, in the widest instructions that the processor has.

use wide::bytemuck::cast;
use wide::i8x16;

pub(super) const BLOCK_BYTES: usize = 32;
pub(super) type Block = [u8; BLOCK_BYTES];
/// In a stencil, this stands for any digit. No sound event has such a byte.
pub(super) const ANY_DIGIT: u8 = 0;

pub(super) trait Blocks: Copy {
    /// A bit for each byte of `block` that does not fit `stencil`, the first one lowest.
    fn misfits(self, stencil: &Block, block: &Block) -> u32;
    /// Likewise for each `}`.
    fn closing_braces(self, block: &Block) -> u32;
}

#[inline(always)]
pub(super) fn each(byte: u8) -> i8x16 {
    i8x16::splat(byte as i8)
}

/// SSE2 or NEON, which every 64-bit processor has.
#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Blocks for Portable {
    #[inline(always)]
    fn closing_braces(self, block: &Block) -> u32 {
        let [low, high] = cast::<_, [i8x16; 2]>(*block).map(|half| half.simd_eq(each(b'}')).to_bitmask());
        low | high << 16
    }

    #[inline(always)]
    fn misfits(self, stencil: &Block, block: &Block) -> u32 {
        let [stencil, block]: [[i8x16; 2]; 2] = cast([*stencil, *block]);
        let fits = |stencil: i8x16, half: i8x16| {
            let (is_free, is_digit) =
                (stencil.simd_eq(each(ANY_DIGIT)), half.simd_gt(each(b'0' - 1)) & half.simd_lt(each(b'9' + 1)));
            (is_free & is_digit | !is_free & stencil.simd_eq(half)).to_bitmask()
        };
        !(fits(stencil[0], block[0]) | fits(stencil[1], block[1]) << 16)
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) use avx2::Avx2;

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{ANY_DIGIT, Block, Blocks, cast};

    const PREFETCH_BYTES: usize = 4096;

    /// Proof that this processor has AVX2 and BMI1.
    #[derive(Clone, Copy)]
    pub(in crate::json) struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Self> {
            (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1")).then_some(Self(()))
        }

        /// Asks for about an event's worth of later bytes. The processor's own prefetching stops at the end of each page.
        #[inline(always)]
        pub fn prefetch_after(self, bytes: &[u8]) {
            for line in 0..5 {
                // SAFETY: a prefetch reads nothing, so any address will do.
                unsafe { _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(PREFETCH_BYTES + 64 * line).cast()) }
            }
        }
    }

    #[inline(always)]
    fn each(byte: u8) -> __m256i {
        cast([byte; 32])
    }

    impl Blocks for Avx2 {
        #[inline(always)]
        fn closing_braces(self, block: &Block) -> u32 {
            // SAFETY: `self` proves AVX2.
            unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(cast(*block), each(b'}'))) as u32 }
        }

        #[inline(always)]
        fn misfits(self, stencil: &Block, block: &Block) -> u32 {
            let (stencil, block) = (cast(*stencil), cast(*block));
            // SAFETY: `self` proves AVX2.
            unsafe {
                // The addition makes the digits the ten lowest signed bytes.
                let is_digit = _mm256_cmpgt_epi8(each(0x80 + 10), _mm256_add_epi8(block, each(0x80 - b'0')));
                let is_free = _mm256_cmpeq_epi8(stencil, each(ANY_DIGIT));
                !_mm256_movemask_epi8(_mm256_blendv_epi8(_mm256_cmpeq_epi8(stencil, block), is_digit, is_free)) as u32
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(blocks: impl Blocks) {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let block: Block = std::array::from_fn(|_| random.u8(..));
            let stencil = block.map(|byte| [byte, ANY_DIGIT, random.u8(..)][random.usize(..3)]);
            let fits = |at: usize| match stencil[at] {
                ANY_DIGIT => block[at].is_ascii_digit(),
                byte => byte == block[at],
            };
            let bits =
                |holds: &dyn Fn(usize) -> bool| (0..BLOCK_BYTES).map(|at| u32::from(holds(at)) << at).sum::<u32>();
            assert_eq!(blocks.misfits(&stencil, &block), bits(&|at| !fits(at)));
            assert_eq!(blocks.closing_braces(&block), bits(&|at| block[at] == b'}'));
        }
    }

    #[test]
    fn every_instruction_set_agrees_with_plain_comparisons() {
        check(Portable);
        #[cfg(target_arch = "x86_64")]
        Avx2::detect().into_iter().for_each(check);
    }
}
