//! Reads safetensors, in one file or in shards.
//!
//! Files are read rather than mapped: memory stays small, and a file that shrinks is an error instead of a signal.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::Deserialize;

use crate::error::{AtPath, Error, Result};
use crate::files;

pub const SINGLE_FILE: &str = "model.safetensors";
pub const SHARD_INDEX: &str = "model.safetensors.index.json";
/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The names of the files that hold the weights.
pub fn weight_files(folder: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }

    let path = folder.join(SHARD_INDEX);
    let Some(Index { weight_map }) = files::read_json_if_present(&path)? else {
        return Ok([SINGLE_FILE.into()].into());
    };
    match weight_map.values().find(|shard| !files::is_plain_name(shard)) {
        Some(shard) => Err(Error::damaged(&path, format!("the shard `{shard}` is not a file beside it"))),
        None => Ok(weight_map.into_values().collect()),
    }
}

pub struct Checkpoint {
    folder: PathBuf,
    tensors: BTreeMap<String, Weights>,
}

/// Where one tensor lies.
pub struct Weights {
    pub file: PathBuf,
    start: u64,
    dtype: Dtype,
    shape: Vec<usize>,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for shard in weight_files(folder)? {
            let file = folder.join(shard);
            let (data_start, metadata) = read_header(&file)?;
            for (name, info) in metadata.tensors() {
                let start = data_start + info.data_offsets.0 as u64;
                let weights = Weights { file: file.clone(), start, dtype: info.dtype, shape: info.shape.clone() };
                if tensors.insert(modern_name(&name), weights).is_some() {
                    return Err(Error::damaged(&file, format!("the tensor `{name}` occurs twice")));
                }
            }
        }
        Ok(Self { folder: folder.into(), tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// A tensor that must be there, in this shape and as floating-point numbers.
    pub fn get(&self, name: &str, shape: &[usize]) -> Result<&Weights> {
        let weights = self.tensors.get(name);
        let weights = weights.ok_or_else(|| Error::damaged(&self.folder, format!("the tensor `{name}` is missing")))?;
        if !matches!(weights.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
            return Err(Error::Unsupported(format!("weights of type {:?}", weights.dtype)));
        }
        if weights.shape != shape {
            let reason = format!("`{name}` has the shape {:?}, but config.json implies {shape:?}", weights.shape);
            return Err(Error::damaged(&weights.file, reason));
        }
        Ok(weights)
    }
}

impl Weights {
    /// The values in `range`, counted through the whole tensor.
    pub fn read(&self, range: Range<usize>) -> Result<Vec<f32>> {
        let width = self.dtype.bitsize() / 8;
        let mut bytes = vec![0; range.len() * width];
        let mut file = File::open(&self.file).at(&self.file)?;
        file.seek(SeekFrom::Start(self.start + (range.start * width) as u64)).at(&self.file)?;
        file.read_exact(&mut bytes).at(&self.file)?;
        Ok(match self.dtype {
            Dtype::BF16 => bytes.as_chunks().0.iter().map(|&value| bf16::from_le_bytes(value).to_f32()).collect(),
            Dtype::F16 => bytes.as_chunks().0.iter().map(|&value| f16::from_le_bytes(value).to_f32()).collect(),
            _ => bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect(),
        })
    }
}

/// The table of tensors, and where their data starts.
fn read_header(path: &Path) -> Result<(u64, Metadata)> {
    let mut file = File::open(path).at(path)?;
    let file_bytes = file.metadata().at(path)?.len();
    let mut prefix = [0; 8];
    let header_bytes = file.read_exact(&mut prefix).ok().map(|()| u64::from_le_bytes(prefix));
    let Some(header_bytes) = header_bytes.filter(|&bytes| bytes <= MAX_HEADER_BYTES) else {
        return Err(Error::damaged(path, "it has no safetensors header (is it a Git LFS pointer?)"));
    };
    let mut header = Vec::new();
    file.take(header_bytes).read_to_end(&mut header).at(path)?;
    // Deserializing also checks that the tensors' offsets and shapes agree.
    let metadata: Metadata = serde_json::from_slice(&header).map_err(|error| Error::damaged(path, error))?;
    let data_start = prefix.len() as u64 + header_bytes;
    let expected = data_start.saturating_add(metadata.data_len() as u64);
    if file_bytes != expected {
        return Err(Error::damaged(path, format!("it has {file_bytes} bytes, but its header describes {expected}")));
    }
    Ok((data_start, metadata))
}

/// Older BERT checkpoints nest the model under `bert.`, and keep TensorFlow's names for the norms.
fn modern_name(name: &str) -> String {
    let name = name.strip_prefix("bert.").unwrap_or(name);
    name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
}
