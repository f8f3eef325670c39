//! One tensor's way from the checkpoint into the GGUF.

use std::ops::Range;

use super::checkpoint::{Checkpoint, Weights};
use super::quantize::{Precision, Role, RowFormat};
use crate::error::{Error, Result};
use crate::gguf::Header;

/// About how many values are in memory at once, whatever the size of the tensor.
const BAND_VALUES: usize = 1 << 21;

/// A tensor that the GGUF must hold.
pub struct Tensor {
    name: String,
    origin: Origin<String>,
    shape: Vec<usize>,
    role: Role,
    /// The rows of one attention head, where they have to be reordered.
    head_rows: Option<usize>,
}

enum Origin<T> {
    Checkpoint(T),
    Computed(Vec<f32>),
}

impl Tensor {
    /// The checkpoint's `source`, under llama.cpp's `name` for it.
    pub fn new(name: &str, source: &str, shape: &[usize], role: Role) -> Self {
        let origin = Origin::Checkpoint(source.into());
        Self { name: name.into(), origin, shape: shape.into(), role, head_rows: None }
    }

    /// A module's matrix, or its vector if it is a norm.
    pub fn weight(name: &str, module: &str, shape: &[usize]) -> Self {
        let role = if shape.len() == 1 { Role::Exact } else { Role::Matrix };
        Self::new(&format!("{name}.weight"), &format!("{module}.weight"), shape, role)
    }

    pub fn bias(name: &str, module: &str, length: usize) -> Self {
        Self::new(&format!("{name}.bias"), &format!("{module}.bias"), &[length], Role::Exact)
    }

    pub fn computed(name: &str, values: Vec<f32>) -> Self {
        let shape = vec![values.len()];
        Self { name: name.into(), origin: Origin::Computed(values), shape, role: Role::Exact, head_rows: None }
    }

    /// `transformers` rotates row `i` of a head with row `i + half`; llama.cpp's Llama rotates neighbours.
    pub fn with_paired_rows(self, head_rows: Option<usize>) -> Self {
        Self { head_rows, ..self }
    }

    pub fn reads(&self, source: &str) -> bool {
        matches!(&self.origin, Origin::Checkpoint(name) if name == source)
    }
}

/// A tensor that was found in the checkpoint and given its format.
pub struct Job<'a> {
    tensor: &'a Tensor,
    origin: Origin<&'a Weights>,
    format: RowFormat,
    rows: usize,
}

impl<'a> Job<'a> {
    pub fn new(tensor: &'a Tensor, checkpoint: &'a Checkpoint, precision: Precision) -> Result<Self> {
        let origin = match &tensor.origin {
            Origin::Checkpoint(name) => Origin::Checkpoint(checkpoint.get(name, &tensor.shape)?),
            Origin::Computed(values) => Origin::Computed(values.clone()),
        };
        let columns = tensor.shape.last().copied().unwrap_or(1);
        let rows = tensor.shape.iter().rev().skip(1).product();
        Ok(Self { tensor, origin, format: RowFormat::choose(precision, tensor.role, columns), rows })
    }

    pub fn bytes(&self) -> usize {
        self.rows * self.format.row_bytes()
    }

    pub fn declare(&self, header: &mut Header) {
        header.add_tensor(&self.tensor.name, &self.tensor.shape, self.format.type_id(), self.bytes());
    }

    /// The encoded data, a band of rows at a time. A band holds whole heads, since rows move within a head.
    pub fn bands(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        let columns = self.format.columns();
        let band_rows = BAND_VALUES.div_ceil(columns).next_multiple_of(self.tensor.head_rows.unwrap_or(1));
        (0..self.rows).step_by(band_rows).map(move |first| {
            let values = self.read(first * columns..self.rows.min(first + band_rows) * columns)?;
            let head_rows = self.tensor.head_rows;
            Ok(self.format.encode(&values, |row| head_rows.map_or(row, |head_rows| unpaired_row(row, head_rows))))
        })
    }

    fn read(&self, range: Range<usize>) -> Result<Vec<f32>> {
        let weights = match &self.origin {
            Origin::Computed(values) => return Ok(values[range].into()),
            Origin::Checkpoint(weights) => weights,
        };
        let values = weights.read(range)?;
        // Quantizing would hide these, and the model would load and talk nonsense.
        if values.iter().any(|value| !value.is_finite()) {
            return Err(Error::damaged(&weights.file, format!("`{}` holds NaN or infinity", self.tensor.name)));
        }
        Ok(values)
    }
}

/// Where `row` of the GGUF lies in the checkpoint.
fn unpaired_row(row: usize, head_rows: usize) -> usize {
    let within = row % head_rows;
    row - within + within / 2 + within % 2 * (head_rows / 2)
}
