//! Model presets, downloads, safetensors import and the store.
