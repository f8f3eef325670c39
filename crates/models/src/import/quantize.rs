//! Number formats, and the calls into ggml that produce them.

use std::ptr;

use llama_cpp_sys_2 as sys;
use rayon::prelude::*;

/// The version of ggml's block layouts.
pub const VERSION: u32 = 2;

/// How finely an import stores the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// Q4_0, with the vocabulary's matrices at Q6_K.
    Q4,
    /// Q8_0.
    Q8,
    /// No loss at all, for comparing with a reference.
    F32,
}

/// What a tensor does, which decides how much rounding it can bear.
#[derive(Clone, Copy)]
pub enum Role {
    /// Norms, biases and position tables: small, and never rounded.
    Exact,
    /// The token embedding and the output matrix.
    Vocabulary,
    Matrix,
}

impl Precision {
    pub(super) fn file_type(self) -> u32 {
        let file_type = match self {
            Self::Q4 => sys::LLAMA_FTYPE_MOSTLY_Q4_0,
            Self::Q8 => sys::LLAMA_FTYPE_MOSTLY_Q8_0,
            Self::F32 => sys::LLAMA_FTYPE_ALL_F32,
        };
        file_type as _
    }
}

/// A ggml type and a row length that is a whole number of its blocks.
#[derive(Clone, Copy)]
pub struct RowFormat {
    ggml_type: sys::ggml_type,
    columns: usize,
}

impl RowFormat {
    /// The first type for this role whose blocks divide the row.
    pub fn choose(precision: Precision, role: Role, columns: usize) -> Self {
        let candidates: &[_] = match (precision, role) {
            (Precision::F32, _) | (_, Role::Exact) => &[],
            (Precision::Q4, Role::Vocabulary) => &[sys::GGML_TYPE_Q6_K, sys::GGML_TYPE_Q8_0, sys::GGML_TYPE_F16],
            (Precision::Q4, Role::Matrix) => &[sys::GGML_TYPE_Q4_0, sys::GGML_TYPE_F16],
            (Precision::Q8, _) => &[sys::GGML_TYPE_Q8_0, sys::GGML_TYPE_F16],
        };
        // SAFETY: a lookup in a constant table, by one of its own keys.
        let divides = |&ggml_type: &_| columns.is_multiple_of(unsafe { sys::ggml_blck_size(ggml_type) } as usize);
        Self { ggml_type: candidates.iter().copied().find(divides).unwrap_or(sys::GGML_TYPE_F32), columns }
    }

    pub fn type_id(self) -> u32 {
        self.ggml_type as _
    }

    pub fn columns(self) -> usize {
        self.columns
    }

    pub fn row_bytes(self) -> usize {
        // SAFETY: the type is valid and its blocks divide the row, which is all that ggml asserts.
        unsafe { sys::ggml_row_size(self.ggml_type, self.columns as i64) }
    }

    /// Encodes whole rows on every core. Row `i` of the result is row `source_row(i)` of `values`.
    pub fn encode(self, values: &[f32], source_row: impl Fn(usize) -> usize + Sync) -> Vec<u8> {
        let row_bytes = self.row_bytes();
        let mut encoded = vec![0; values.len() / self.columns * row_bytes];
        // Blocks hold 16-bit scales, so ggml writes to a buffer that is sure to be aligned.
        let aligned_row = || vec![0u32; row_bytes.div_ceil(4)];
        encoded.par_chunks_mut(row_bytes).enumerate().for_each_init(aligned_row, |aligned, (index, out)| {
            let row = &values[source_row(index) * self.columns..][..self.columns];
            let (target, columns) = (aligned.as_mut_ptr(), self.columns as i64);
            // SAFETY: ggml reads one row of `columns` values and writes `row_bytes`, which both `aligned` and `out`
            // hold. None of our types needs an importance matrix.
            unsafe {
                sys::ggml_quantize_chunk(self.ggml_type, row.as_ptr(), target.cast(), 0, 1, columns, ptr::null());
                ptr::copy_nonoverlapping(target.cast(), out.as_mut_ptr(), row_bytes);
            }
        });
        encoded
    }
}
