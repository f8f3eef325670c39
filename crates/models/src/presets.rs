use crate::Precision;

/// The chat model used when none is named.
pub const DEFAULT_MODEL: &str = "smollm3-3b";
/// The embedding model that shortlists tools.
pub const RETRIEVER: &str = "minilm-l6";
/// A chat model small enough for tests.
pub const TEST_MODEL: &str = "smollm2-135m";

/// A short name for a model, and where to get it.
#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub summary: &'static str,
    /// Tried in order, until the hub offers one.
    pub sources: &'static [Source],
}

#[derive(Debug)]
pub enum Source {
    Gguf { repo: &'static str, file: &'static str },
    Safetensors { repo: &'static str, precision: Precision },
}

pub const PRESETS: &[Preset] = &[
    Preset {
        name: DEFAULT_MODEL,
        summary: "SmolLM3 3B, 4-bit; the default",
        sources: &[
            Source::Gguf {
                repo: "bartowski/HuggingFaceTB_SmolLM3-3B-GGUF",
                file: "HuggingFaceTB_SmolLM3-3B-Q4_0.gguf",
            },
            Source::Safetensors { repo: "HuggingFaceTB/SmolLM3-3B", precision: Precision::Q4 },
        ],
    },
    Preset {
        name: "qwen3-4b",
        summary: "Qwen3 4B Instruct 2507, 4-bit",
        sources: &[
            Source::Gguf { repo: "unsloth/Qwen3-4B-Instruct-2507-GGUF", file: "Qwen3-4B-Instruct-2507-Q4_0.gguf" },
            Source::Safetensors { repo: "Qwen/Qwen3-4B-Instruct-2507", precision: Precision::Q4 },
        ],
    },
    Preset {
        name: "smollm2-1.7b",
        summary: "SmolLM2 1.7B Instruct, 4-bit",
        sources: &[
            Source::Gguf { repo: "bartowski/SmolLM2-1.7B-Instruct-GGUF", file: "SmolLM2-1.7B-Instruct-Q4_0.gguf" },
            Source::Safetensors { repo: "HuggingFaceTB/SmolLM2-1.7B-Instruct", precision: Precision::Q4 },
        ],
    },
    Preset {
        name: TEST_MODEL,
        summary: "SmolLM2 135M Instruct, 8-bit; for quick tests",
        sources: &[
            Source::Gguf { repo: "bartowski/SmolLM2-135M-Instruct-GGUF", file: "SmolLM2-135M-Instruct-Q8_0.gguf" },
            Source::Safetensors { repo: "HuggingFaceTB/SmolLM2-135M-Instruct", precision: Precision::Q8 },
        ],
    },
    Preset {
        name: RETRIEVER,
        summary: "all-MiniLM-L6-v2, 8-bit; embeddings for the tool shortlist",
        sources: &[Source::Safetensors { repo: "sentence-transformers/all-MiniLM-L6-v2", precision: Precision::Q8 }],
    },
];

pub(crate) fn names() -> String {
    PRESETS.iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ")
}
