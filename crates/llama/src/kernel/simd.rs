//! The vector operations that the kernels are written in, so that one source serves every width.

/// An instruction set. A value of it is the proof that this CPU has those instructions.
///
/// A vector is `LANES` lanes of 32 bits. Each operation says whether it reads them as floats, integers or bytes.
pub trait Simd: Copy {
    const LANES: usize;
    /// Whether one instruction multiplies bytes and adds them into a whole lane.
    const HAS_VNNI: bool;
    /// Whether one instruction multiplies the two bfloat16 values of a lane.
    const HAS_BF16: bool;

    type Vector: Copy;

    /// # Safety
    /// `from` points to a vector's worth of bytes, at any alignment.
    unsafe fn load<T>(self, from: *const T) -> Self::Vector;
    /// Widens half-precision floats.
    ///
    /// # Safety
    /// `from` points to `LANES` of them.
    unsafe fn load_halves(self, from: *const u16) -> Self::Vector;
    /// # Safety
    /// `to` has room for a vector, at any alignment.
    unsafe fn store<T>(self, to: *mut T, vector: Self::Vector);
    fn splat(self, bits: i32) -> Self::Vector;

    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn add_integers(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_left(self, lanes: Self::Vector, bits: usize) -> Self::Vector;
    fn shift_right(self, lanes: Self::Vector, bits: usize) -> Self::Vector;
    fn shift_right_signed(self, lanes: Self::Vector, bits: usize) -> Self::Vector;
    fn to_floats(self, integers: Self::Vector) -> Self::Vector;

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Gives `b` where either is not a number.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + sum`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, sum: Self::Vector) -> Self::Vector;

    /// Adds to each lane the products of its four unsigned weights of up to 7 bits and its four signed values.
    ///
    /// Without VNNI a lane holds two wrapping 16-bit sums, one for each pair of bytes, until `total` joins them.
    fn dot(self, sum: Self::Vector, weights: Self::Vector, values: Self::Vector) -> Self::Vector;
    /// The 32-bit integers that sums of `dot` stand for.
    fn total(self, sum: Self::Vector) -> Self::Vector;
    /// `dot` for weights of 8 bits, with 32-bit sums. The weights are unsigned with VNNI, and signed without it.
    fn dot_wide(self, sum: Self::Vector, weights: Self::Vector, values: Self::Vector) -> Self::Vector;
    /// Adds to each lane the products of its two bfloat16 values, or without BF16 the product of its floats.
    fn dot_floats(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// Asks for the cache line at `address`, which may point anywhere.
    fn prefetch<T>(self, address: *const T);

    #[inline(always)]
    fn splat_float(self, value: f32) -> Self::Vector {
        self.splat(value.to_bits().cast_signed())
    }
}

/// Work that can run on any instruction set.
///
/// Everything that `run` calls must be `#[inline(always)]`, and no closure may hold a vector operation. Only what is
/// inlined into the caller is compiled for the caller's instructions.
pub trait Kernel {
    /// # Safety
    /// Each implementation says what its pointers must cover.
    unsafe fn run<S: Simd>(self, simd: S);
}

/// What runs a kernel on one instruction set.
pub trait Processor: Copy {
    fn has_bf16(self) -> bool;

    /// # Safety
    /// As for this kernel's `run`.
    unsafe fn run(self, kernel: impl Kernel);
}
