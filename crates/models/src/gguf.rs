//! The GGUF container, version 3: metadata, a table of tensors, then their data.
//!
//! Written here rather than by ggml, whose writer aborts the process on bad input.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::error::{AtPath, Error, Result};

const MAGIC: &[u8; 4] = b"GGUF";
const VERSION: u32 = 3;
const ALIGNMENT: usize = 32;

const TYPE_U32: u32 = 4;
const TYPE_I32: u32 = 5;
const TYPE_F32: u32 = 6;
const TYPE_BOOL: u32 = 7;
const TYPE_STRING: u32 = 8;
const TYPE_ARRAY: u32 = 9;

pub fn check_magic(path: &Path) -> Result<()> {
    let mut magic = [0; 4];
    match File::open(path).and_then(|mut file| file.read_exact(&mut magic)) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error).at(path),
        _ if magic == *MAGIC => Ok(()),
        _ => Err(Error::NotGguf(path.into())),
    }
}

/// The zeros that follow a header or a tensor of this size.
pub fn padding(bytes: usize) -> &'static [u8] {
    &[0; ALIGNMENT][..bytes.next_multiple_of(ALIGNMENT) - bytes]
}

/// All that comes before the tensors' data.
#[derive(Clone, Default)]
pub struct Header {
    metadata: Vec<u8>,
    key_count: u64,
    tensors: Vec<u8>,
    tensor_count: u64,
    data_bytes: usize,
}

impl Header {
    pub fn set<V: Value>(&mut self, key: &str, value: V) {
        key.encode(&mut self.metadata);
        V::TYPE.encode(&mut self.metadata);
        value.encode(&mut self.metadata);
        self.key_count += 1;
    }

    /// Declares the next tensor. `shape` is in PyTorch's order, the reverse of ggml's.
    pub fn add_tensor(&mut self, name: &str, shape: &[usize], ggml_type: u32, bytes: usize) {
        name.encode(&mut self.tensors);
        (shape.len() as u32).encode(&mut self.tensors);
        shape.iter().rev().for_each(|&extent| encode_size(extent, &mut self.tensors));
        ggml_type.encode(&mut self.tensors);
        encode_size(self.data_bytes, &mut self.tensors);
        self.tensor_count += 1;
        self.data_bytes += bytes + padding(bytes).len();
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let counts = [self.tensor_count.to_le_bytes(), self.key_count.to_le_bytes()];
        let mut bytes = [MAGIC, &VERSION.to_le_bytes(), counts.as_flattened(), &self.metadata, &self.tensors].concat();
        bytes.extend(padding(bytes.len()));
        bytes
    }
}

/// What a metadata key can hold.
pub trait Value {
    const TYPE: u32;

    fn encode(&self, out: &mut Vec<u8>);
}

macro_rules! number_value {
    ($($number:ty => $type_id:expr),*) => {$(
        impl Value for $number {
            const TYPE: u32 = $type_id;

            fn encode(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}

number_value!(u32 => TYPE_U32, i32 => TYPE_I32, f32 => TYPE_F32);

impl Value for bool {
    const TYPE: u32 = TYPE_BOOL;

    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Value for &str {
    const TYPE: u32 = TYPE_STRING;

    fn encode(&self, out: &mut Vec<u8>) {
        encode_size(self.len(), out);
        out.extend(self.as_bytes());
    }
}

impl<T: Value> Value for Vec<T> {
    const TYPE: u32 = TYPE_ARRAY;

    fn encode(&self, out: &mut Vec<u8>) {
        T::TYPE.encode(out);
        encode_size(self.len(), out);
        self.iter().for_each(|item| item.encode(out));
    }
}

fn encode_size(size: usize, out: &mut Vec<u8>) {
    out.extend((size as u64).to_le_bytes());
}
