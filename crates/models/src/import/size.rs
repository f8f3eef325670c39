use serde::Deserialize;

/// Bounds a size from `config.json`, so that a damaged one can neither overflow nor exhaust memory.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "u32")]
pub struct Size<const MAX: u32 = { 1 << 24 }>(pub u32);

impl<const MAX: u32> TryFrom<u32> for Size<MAX> {
    type Error = String;

    fn try_from(size: u32) -> Result<Self, String> {
        if (1..=MAX).contains(&size) {
            Ok(Self(size))
        } else {
            Err(format!("the size {size} is not within 1 to {MAX}"))
        }
    }
}

impl<const MAX: u32> Size<MAX> {
    pub fn get(self) -> usize {
        self.0 as usize
    }
}

/// llama.cpp aborts on more layers than this.
pub type LayerCount = Size<512>;
