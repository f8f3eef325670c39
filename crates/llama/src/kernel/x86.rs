//! The instruction sets of x86-64 that the kernels run on, and which of them this CPU has.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::simd::{Kernel, Processor, Simd};

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instructions(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Avx2,
    AvxVnni,
    Avx512,
    Avx512Bf16,
}

impl Instructions {
    /// The names of all the sets, slowest first.
    pub const NAMES: [&str; 4] = ["avx2", "avx-vnni", "avx512", "avx512-bf16"];

    /// The sets that this CPU has, slowest first.
    pub fn available() -> Vec<Self> {
        let avx2 =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        let avx512 = avx2
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        let levels = [
            (Level::Avx2, avx2),
            (Level::AvxVnni, avx2 && is_x86_feature_detected!("avxvnni")),
            (Level::Avx512, avx512),
            (Level::Avx512Bf16, avx512 && is_x86_feature_detected!("avx512bf16")),
        ];
        levels.into_iter().filter(|(_, is_present)| *is_present).map(|(level, _)| Self(level)).collect()
    }

    /// The fastest set of this CPU that is no faster than the one with this place in `NAMES`.
    pub fn best_up_to(cap: usize) -> Option<Self> {
        Self::available().into_iter().rfind(|instructions| instructions.0 as usize <= cap)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self.0 as usize]
    }
}

impl Processor for Instructions {
    fn has_bf16(self) -> bool {
        self.0 == Level::Avx512Bf16
    }

    unsafe fn run(self, kernel: impl Kernel) {
        // SAFETY: only `available` makes an `Instructions`, and the rest is the caller's promise.
        unsafe {
            match self.0 {
                Level::Avx2 => run_avx2(kernel),
                Level::AvxVnni => run_avx_vnni(kernel),
                Level::Avx512 => run_avx512(kernel),
                Level::Avx512Bf16 => run_avx512_bf16(kernel),
            }
        }
    }
}

macro_rules! entry {
    ($name:ident, $features:literal, $simd:expr) => {
        #[target_feature(enable = $features)]
        unsafe fn $name(kernel: impl Kernel) {
            // SAFETY: the caller's promise.
            unsafe { kernel.run($simd) }
        }
    };
}

entry!(run_avx2, "avx2,fma,f16c", Narrow::<false>);
entry!(run_avx_vnni, "avx2,fma,f16c,avxvnni", Narrow::<true>);
entry!(run_avx512, "avx512bw,avx512vl,avx512vnni", Wide::<false>);
entry!(run_avx512_bf16, "avx512bw,avx512vl,avx512vnni,avx512bf16", Wide::<true>);

/// Vectors of 256 bits.
#[derive(Clone, Copy)]
struct Narrow<const VNNI: bool>;

/// Vectors of 512 bits, always with VNNI.
#[derive(Clone, Copy)]
struct Wide<const BF16: bool>;

/// Methods that are one instruction on whole vectors, whichever type the intrinsic gives their bits.
macro_rules! plain {
    ($($name:ident($($argument:ident),+) = $intrinsic:ident;)+) => {$(
        #[inline(always)]
        #[allow(clippy::useless_transmute, clippy::missing_transmute_annotations)]
        fn $name(self, $($argument: Self::Vector),+) -> Self::Vector {
            // SAFETY: `self` proves the instruction, and any bits are a valid vector.
            unsafe { transmute($intrinsic($(transmute($argument)),+)) }
        }
    )+};
}

/// The methods that differ between the widths only by their intrinsics' names.
macro_rules! common {
    ($splat:ident, $widen_halves:ident, $($shift:ident = $intrinsic:ident),+) => {
        #[inline(always)]
        unsafe fn load<T>(self, from: *const T) -> Self::Vector {
            // SAFETY: the caller's promise.
            unsafe { from.cast::<Self::Vector>().read_unaligned() }
        }

        #[inline(always)]
        #[allow(clippy::missing_transmute_annotations)]
        unsafe fn load_halves(self, from: *const u16) -> Self::Vector {
            // SAFETY: the caller's promise, and the intrinsic takes exactly `LANES` halves.
            unsafe { transmute($widen_halves(std::ptr::read_unaligned(from.cast()))) }
        }

        #[inline(always)]
        unsafe fn store<T>(self, to: *mut T, vector: Self::Vector) {
            // SAFETY: the caller's promise.
            unsafe { to.cast::<Self::Vector>().write_unaligned(vector) }
        }

        #[inline(always)]
        fn splat(self, bits: i32) -> Self::Vector {
            // SAFETY: `self` proves the instruction.
            unsafe { $splat(bits) }
        }

        #[inline(always)]
        fn prefetch<T>(self, address: *const T) {
            // SAFETY: a prefetch reads nothing.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }

        $(
            #[inline(always)]
            fn $shift(self, lanes: Self::Vector, bits: usize) -> Self::Vector {
                // SAFETY: `self` proves the instruction.
                unsafe { $intrinsic(lanes, self.splat(bits as i32)) }
            }
        )+
    };
}

impl<const VNNI: bool> Simd for Narrow<VNNI> {
    const LANES: usize = 8;
    const HAS_VNNI: bool = VNNI;
    const HAS_BF16: bool = false;

    type Vector = __m256i;

    common!(
        _mm256_set1_epi32,
        _mm256_cvtph_ps,
        shift_left = _mm256_sllv_epi32,
        shift_right = _mm256_srlv_epi32,
        shift_right_signed = _mm256_srav_epi32
    );

    plain! {
        and(a, b) = _mm256_and_si256;
        or(a, b) = _mm256_or_si256;
        xor(a, b) = _mm256_xor_si256;
        add_integers(a, b) = _mm256_add_epi32;
        to_floats(integers) = _mm256_cvtepi32_ps;
        add(a, b) = _mm256_add_ps;
        sub(a, b) = _mm256_sub_ps;
        mul(a, b) = _mm256_mul_ps;
        max(a, b) = _mm256_max_ps;
        mul_add(a, b, sum) = _mm256_fmadd_ps;
    }

    #[inline(always)]
    fn dot(self, sum: __m256i, weights: __m256i, values: __m256i) -> __m256i {
        // SAFETY: `self` proves the instructions.
        unsafe {
            if VNNI {
                return _mm256_dpbusd_avx_epi32(sum, weights, values);
            }
            in_order(_mm256_add_epi16(sum, _mm256_maddubs_epi16(weights, values)))
        }
    }

    #[inline(always)]
    fn total(self, sum: __m256i) -> __m256i {
        // SAFETY: `self` proves the instructions.
        if VNNI { sum } else { unsafe { _mm256_madd_epi16(sum, _mm256_set1_epi16(1)) } }
    }

    #[inline(always)]
    fn dot_wide(self, sum: __m256i, weights: __m256i, values: __m256i) -> __m256i {
        if VNNI {
            return self.dot(sum, weights, values);
        }
        // Unsigned weights would overflow 16 bits in a single pair, so their signs move to the values.
        // SAFETY: `self` proves the instructions.
        unsafe {
            let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(values, weights));
            in_order(self.add_integers(sum, self.total(pairs)))
        }
    }

    #[inline(always)]
    fn dot_floats(self, sum: __m256i, a: __m256i, b: __m256i) -> __m256i {
        self.mul_add(a, b, sum)
    }
}

/// Hides a sum from the compiler, which would turn a chain of additions into a tree and run out of registers.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: it holds no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

impl<const BF16: bool> Simd for Wide<BF16> {
    const LANES: usize = 16;
    const HAS_VNNI: bool = true;
    const HAS_BF16: bool = BF16;

    type Vector = __m512i;

    common!(
        _mm512_set1_epi32,
        _mm512_cvtph_ps,
        shift_left = _mm512_sllv_epi32,
        shift_right = _mm512_srlv_epi32,
        shift_right_signed = _mm512_srav_epi32
    );

    plain! {
        and(a, b) = _mm512_and_si512;
        or(a, b) = _mm512_or_si512;
        xor(a, b) = _mm512_xor_si512;
        add_integers(a, b) = _mm512_add_epi32;
        to_floats(integers) = _mm512_cvtepi32_ps;
        add(a, b) = _mm512_add_ps;
        sub(a, b) = _mm512_sub_ps;
        mul(a, b) = _mm512_mul_ps;
        max(a, b) = _mm512_max_ps;
        mul_add(a, b, sum) = _mm512_fmadd_ps;
        dot(sum, weights, values) = _mm512_dpbusd_epi32;
        dot_wide(sum, weights, values) = _mm512_dpbusd_epi32;
    }

    #[inline(always)]
    fn total(self, sum: __m512i) -> __m512i {
        sum
    }

    #[inline(always)]
    fn dot_floats(self, sum: __m512i, a: __m512i, b: __m512i) -> __m512i {
        if !BF16 {
            return self.mul_add(a, b, sum);
        }
        // SAFETY: `self` proves the instruction, and any bits are a valid vector.
        unsafe {
            let (a, b) = (transmute::<__m512i, __m512bh>(a), transmute::<__m512i, __m512bh>(b));
            _mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sum), a, b))
        }
    }
}
