/// Why a turn gave no reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// The request is at fault. `param` is the field, as the Chat Completions API names it.
    #[error("{message}")]
    Invalid { param: String, message: String },
    #[error("the conversation needs {needed} tokens, but the window holds {window}; nothing was cut")]
    Overflow { needed: usize, window: usize },
    /// The turn holds an image, a document or audio, which `param` names.
    #[error("`{param}` is not text; images, audio and files need a tier that reads them")]
    Unreadable { param: String },
    /// The reply would have had this confidence, which is below the turn's `least_confidence`.
    #[error("the model is not sure enough of its reply ({0:.2})")]
    Unsure(f32),
    /// The model's guardrail blocked the input.
    #[error("the model's guardrail blocked the request: {0}")]
    Filtered(String),
    /// The model declined to go on, after this text. A floor turns it into a reply that ends in `ContentFilter`.
    #[error("the model declined the request")]
    Declined(String),
    /// The model cannot be reached now, but may be later.
    #[error("{0}")]
    Unavailable(String),
    /// The user's own rules keep the turn from every tier that could take it.
    #[error("{0}")]
    Barred(String),
    #[error("the queue is full; try again shortly")]
    Busy,
    #[error("the turn was cancelled")]
    Cancelled,
    /// Output was demanded in a shape that the model could not meet. The same request will fail again.
    #[error("the model wrote no valid output: {0}")]
    NoValidOutput(String),
    #[error("{0}")]
    Backend(String),
}

impl Error {
    pub fn invalid(param: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Invalid { param: param.into(), message: message.into() }
    }
}
