use crate::Precision;

/// The chat model used when none is named.
pub const DEFAULT_MODEL: &str = "smollm3-3b";
/// The embedding model that shortlists tools.
pub const RETRIEVER: &str = "minilm-l6";
/// A chat model small enough for tests.
pub const TEST_MODEL: &str = "smollm2-135m";

/// A short name for a model, and where to get it.
#[derive(Debug, PartialEq, Eq)]
pub struct Preset {
    pub name: &'static str,
    pub summary: &'static str,
    /// Tried in order, until the hub offers one.
    pub sources: &'static [Source],
    /// The chat template that was measured. It replaces the file's own, which differs from source to source.
    pub template: Option<&'static str>,
}

#[derive(Debug, PartialEq, Eq)]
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
        template: Some(include_str!("../templates/smollm3.jinja")),
    },
    Preset {
        name: "qwen3-4b",
        summary: "Qwen3 4B Instruct 2507, 4-bit",
        sources: &[
            Source::Gguf { repo: "unsloth/Qwen3-4B-Instruct-2507-GGUF", file: "Qwen3-4B-Instruct-2507-Q4_0.gguf" },
            Source::Safetensors { repo: "Qwen/Qwen3-4B-Instruct-2507", precision: Precision::Q4 },
        ],
        template: None,
    },
    Preset {
        name: "smollm2-1.7b",
        summary: "SmolLM2 1.7B Instruct, 4-bit",
        sources: &[
            Source::Gguf { repo: "bartowski/SmolLM2-1.7B-Instruct-GGUF", file: "SmolLM2-1.7B-Instruct-Q4_0.gguf" },
            Source::Safetensors { repo: "HuggingFaceTB/SmolLM2-1.7B-Instruct", precision: Precision::Q4 },
        ],
        template: Some(include_str!("../templates/smollm2.jinja")),
    },
    Preset {
        name: TEST_MODEL,
        summary: "SmolLM2 135M Instruct, 8-bit; for quick tests",
        sources: &[
            Source::Gguf { repo: "bartowski/SmolLM2-135M-Instruct-GGUF", file: "SmolLM2-135M-Instruct-Q8_0.gguf" },
            Source::Safetensors { repo: "HuggingFaceTB/SmolLM2-135M-Instruct", precision: Precision::Q8 },
        ],
        template: None,
    },
    Preset {
        name: RETRIEVER,
        summary: "all-MiniLM-L6-v2, 8-bit; embeddings for the tool shortlist",
        sources: &[Source::Safetensors { repo: "sentence-transformers/all-MiniLM-L6-v2", precision: Precision::Q8 }],
        template: None,
    },
];

/// The preset whose checkpoint a download holds. `origin` is a repository, and perhaps a file after a colon.
pub(crate) fn of_origin(origin: &str) -> Option<&'static Preset> {
    let name = origin.split(':').next()?;
    let is_origin =
        |(Source::Gguf { repo, .. } | Source::Safetensors { repo, .. }): &Source| repo.eq_ignore_ascii_case(name);
    PRESETS.iter().find(|preset| preset.sources.iter().any(is_origin))
}

pub(crate) fn names() -> String {
    PRESETS.iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ")
}
