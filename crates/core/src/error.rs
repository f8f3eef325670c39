/// Why a turn gave no reply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The request is at fault. `param` is the field, as the Chat Completions API names it.
    #[error("{message}")]
    Invalid { param: String, message: String },
    #[error("the conversation needs {needed} tokens, but the window holds {window}; nothing was cut")]
    Overflow { needed: usize, window: usize },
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
