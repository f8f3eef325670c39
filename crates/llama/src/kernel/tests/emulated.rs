//! Each instruction set in plain arithmetic, so that any CPU can test the kernels' logic for all of them.

use half::{bf16, f16};

use crate::kernel::simd::{Kernel, Processor, Simd};

#[derive(Clone, Copy)]
pub struct Emulated<const LANES: usize, const VNNI: bool, const BF16: bool>;

impl<const LANES: usize, const VNNI: bool, const BF16: bool> Processor for Emulated<LANES, VNNI, BF16> {
    fn has_bf16(self) -> bool {
        BF16
    }

    unsafe fn run(self, kernel: impl Kernel) {
        // SAFETY: the caller's promise.
        unsafe { kernel.run(self) }
    }
}

fn float(bits: u32) -> f32 {
    f32::from_bits(bits)
}

/// The products of a lane's four weights and four signed values, summed in pairs.
fn pairs(weights: [i32; 4], values: u32) -> [i32; 2] {
    let values = values.to_le_bytes().map(|value| i32::from(value.cast_signed()));
    [0, 2].map(|at| weights[at] * values[at] + weights[at + 1] * values[at + 1])
}

macro_rules! each_lane {
    ($($name:ident($($vector:ident),+ $(; $bits:ident)?) = $lane:expr;)+) => {$(
        fn $name(self, $($vector: [u32; LANES]),+ $(, $bits: usize)?) -> [u32; LANES] {
            std::array::from_fn(|lane| {
                $(let $vector = $vector[lane];)+
                $lane
            })
        }
    )+};
}

impl<const LANES: usize, const VNNI: bool, const BF16: bool> Simd for Emulated<LANES, VNNI, BF16> {
    const LANES: usize = LANES;
    const HAS_VNNI: bool = VNNI;
    const HAS_BF16: bool = BF16;

    type Vector = [u32; LANES];

    unsafe fn load<T>(self, from: *const T) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    unsafe fn load_halves(self, from: *const u16) -> Self::Vector {
        // SAFETY: the caller's promise.
        unsafe { from.cast::<[f16; LANES]>().read_unaligned() }.map(|half| half.to_f32().to_bits())
    }

    unsafe fn store<T>(self, to: *mut T, vector: Self::Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self::Vector>().write_unaligned(vector) }
    }

    fn splat(self, bits: i32) -> Self::Vector {
        [bits.cast_unsigned(); LANES]
    }

    fn prefetch<T>(self, _: *const T) {}

    each_lane! {
        and(a, b) = a & b;
        or(a, b) = a | b;
        xor(a, b) = a ^ b;
        add_integers(a, b) = a.wrapping_add(b);
        shift_left(a; bits) = a << bits;
        shift_right(a; bits) = a >> bits;
        shift_right_signed(a; bits) = (a.cast_signed() >> bits).cast_unsigned();
        to_floats(a) = (a.cast_signed() as f32).to_bits();
        add(a, b) = (float(a) + float(b)).to_bits();
        sub(a, b) = (float(a) - float(b)).to_bits();
        mul(a, b) = (float(a) * float(b)).to_bits();
        max(a, b) = if float(a) > float(b) { a } else { b };
        mul_add(a, b, sum) = (float(a) * float(b) + float(sum)).to_bits();
        dot(sum, weights, values) = {
            let [low, high] = pairs(weights.to_le_bytes().map(i32::from), values);
            if VNNI {
                sum.wrapping_add_signed(low + high)
            } else {
                (sum.wrapping_add_signed(low) & 0xFFFF) | ((sum >> 16).wrapping_add_signed(high) << 16)
            }
        };
        total(sum) = if VNNI { sum } else { (i32::from(sum as i16) + (sum.cast_signed() >> 16)).cast_unsigned() };
        dot_wide(sum, weights, values) = {
            let weight = |byte: u8| if VNNI { i32::from(byte) } else { i32::from(byte.cast_signed()) };
            sum.wrapping_add_signed(pairs(weights.to_le_bytes().map(weight), values).iter().sum())
        };
        dot_floats(sum, a, b) = {
            let half = |word: u32, shift: u32| bf16::from_bits((word >> shift) as u16).to_f32();
            let product = if BF16 { half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16) } else { float(a) * float(b) };
            (float(sum) + product).to_bits()
        };
    }
}
