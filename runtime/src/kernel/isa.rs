//! The instruction sets, and the choice between them at run time.

use fearless_simd::{Level, Simd, f32x16, i8x64, i32x16, prelude::*};

use super::vector::Line;

/// The sums that the registers hold for a whole [`TILE`](super::TILE) of frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiles {
    /// Frames go one at a time.
    None,
    /// One vector's of a panel.
    OfVectors,
    /// A whole panel's.
    OfPanels,
}

/// What differs between instruction sets.
pub trait Isa: Simd {
    /// Whether [`Isa::dot4`] reads its input as unsigned bytes, which hold each value plus 128.
    const UNSIGNED_INPUT: bool = false;
    /// Whether [`Isa::dot_panel`] reads each 4-bit weight's byte as unsigned, which adds 128 to it.
    const UNSIGNED_HALVES: bool = false;
    /// How frames share the loads of weights.
    const TILES: Tiles = Tiles::None;

    /// The nearest integers, with ties to even.
    #[inline(always)]
    fn nearest(self, values: f32x16<Self>) -> i32x16<Self> {
        values.round_ties_even().to_int()
    }

    /// Adds to each lane the dot product of its four weights with the four bytes of `input`.
    /// No value is -128.
    #[inline(always)]
    fn dot4(self, sums: i32x16<Self>, weights: i8x64<Self>, input: i32) -> i32x16<Self> {
        let input: i8x64<Self> = i32x16::splat(self, input).bitcast();
        sums + weights.pairwise_dot_product(input).pairwise_widening_add()
    }

    /// Adds to each lane the dot product of its row with each of `inputs`, whose length is a multiple
    /// of four. For each four bytes of an input, `panel` has a line of weights for each vector of
    /// sums. With `HALVES` a line serves eight: first by its bytes' lower halves, then by the upper.
    #[inline(always)]
    fn dot_panel<const N: usize, const M: usize, const HALVES: bool>(
        self,
        mut sums: [[i32x16<Self>; N]; M],
        panel: &[[Line; N]],
        mut inputs: [&[i32]; M],
    ) -> [[i32x16<Self>; N]; M] {
        let parts = 1 + usize::from(HALVES);
        for input in &mut inputs {
            *input = &input[..parts * panel.len()];
        }
        for (unit, lines) in panel.iter().enumerate() {
            for part in 0..parts {
                let mut weights = [i8x64::splat(self, 0); N];
                for (weights, line) in weights.iter_mut().zip(lines) {
                    let bytes = i8x64::load_array_ref(self, bytemuck::cast_ref(line));
                    *weights = match (HALVES, part) {
                        (false, _) => bytes,
                        (true, 0) => bytes << 4,
                        (true, _) => bytes & UPPER_HALF,
                    };
                }
                for (sums, input) in sums.iter_mut().zip(&inputs) {
                    let four = input[parts * unit + part];
                    for (sum, weights) in sums.iter_mut().zip(&weights) {
                        *sum = self.dot4(*sum, *weights, four);
                    }
                }
            }
        }
        sums
    }
}

/// The bits of a byte that hold a 4-bit weight in a product.
pub(super) const UPPER_HALF: i8 = -16;

/// Where this CPU's [`Isa::dot_panel`] expects a weight in a line: four columns of 16 rows.
pub(super) fn byte_in_line(row: usize, column: usize) -> usize {
    #[cfg(target_arch = "aarch64")]
    if !super::neon::has_dot_product() {
        return super::neon::byte_for_widening(row, column);
    }
    4 * row + column
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx512, Sse2, i8x64, i32x16, kernel, prelude::*};

    use super::{Isa, Tiles};

    impl Isa for Sse2 {}

    impl Isa for Avx512 {
        const UNSIGNED_INPUT: bool = true;
        const TILES: Tiles = Tiles::OfPanels;

        #[inline(always)]
        fn dot4(self, sums: i32x16<Self>, weights: i8x64<Self>, input: i32) -> i32x16<Self> {
            kernel!(
                #[inline(always)]
                fn vnni(avx: Avx512, sums: __m512i, weights: __m512i, x: i32) -> i32x16<Avx512> {
                    _mm512_dpbusd_epi32(sums, _mm512_set1_epi32(x), weights).simd_into(avx)
                }
            );
            vnni(self, sums.into(), weights.into(), input)
        }
    }
}

/// An instruction set that this CPU has. A value is proof that it is safe to use.
#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    /// AVX-512 with VNNI: Ice Lake, Zen 4 and later.
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    /// AVX2 with FMA.
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    /// Any x86-64 CPU. It emulates fused multiply-add, so it is slow.
    #[cfg(target_arch = "x86_64")]
    Sse2(fearless_simd::Sse2),
    /// Any 64-bit Arm CPU. It uses the dot-product extension if there is one.
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
}

impl Kernel {
    /// Every kernel this CPU can run, fastest first.
    pub fn available() -> impl Iterator<Item = Kernel> {
        let level = Level::new();
        [
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(Kernel::Avx512),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(Kernel::Avx2),
            #[cfg(target_arch = "x86_64")]
            level.as_sse2().map(Kernel::Sse2),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(Kernel::Neon),
        ]
        .into_iter()
        .flatten()
    }

    /// The fastest kernel this CPU can run.
    pub fn best() -> Kernel {
        Self::available().next().expect("SSE2 and NEON are part of their architectures")
    }

    /// The name that `onset bench` prints and takes.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kernel::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Kernel::Sse2(_) => "sse2",
            #[cfg(target_arch = "aarch64")]
            Kernel::Neon(_) if super::neon::has_dot_product() => "neon-dot",
            #[cfg(target_arch = "aarch64")]
            Kernel::Neon(_) => "neon",
        }
    }
}

/// Evaluates `$body` with `$isa` bound to the [`Isa`] of `$kernel`, compiled for its instructions.
/// The functions that `$body` calls must be `#[inline(always)]` to be compiled with them too.
#[macro_export]
macro_rules! with_isa {
    ($kernel:expr, $isa:ident => $body:expr) => {
        match $kernel {
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Kernel::Avx512($isa) => $crate::with_isa!(@enter $isa, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Kernel::Avx2($isa) => $crate::with_isa!(@enter $isa, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Kernel::Sse2($isa) => $crate::with_isa!(@enter $isa, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::kernel::Kernel::Neon($isa) => $crate::with_isa!(@enter $isa, $body),
        }
    };
    (@enter $isa:ident, $body:expr) => {
        ::fearless_simd::Simd::vectorize($isa, #[inline(always)] || $body)
    };
}
