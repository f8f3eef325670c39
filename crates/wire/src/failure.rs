use groundfloor_core::Error;

pub(crate) const OVERFLOW: &str = "context_length_exceeded";
pub(crate) const FILTERED: &str = "content_filter";
pub(crate) const THREADS: &str = "thread_unsupported_request";
pub(crate) const NO_VALID_OUTPUT: &str = "no_valid_output";

/// A refused or failed request, before it takes the shape of any one API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub status: u16,
    /// A fixed word that holds nothing of the request, so it is safe to log.
    pub code: &'static str,
    pub message: String,
    pub param: Option<String>,
}

impl Failure {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), param: None }
    }

    /// The error's `type`, as OpenAI names it.
    pub(crate) fn kind(&self) -> &'static str {
        match self.status {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        }
    }

    /// Whether the same request can succeed if it is sent again in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(self.status, 429 | 503)
    }
}

impl From<Error> for Failure {
    // Clients retry a 5xx, so whatever will fail again is a 4xx.
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid { param, .. } => Self {
                param: Some(param).filter(|param| !param.is_empty()),
                ..Self::new(400, "invalid_request", message)
            },
            // LangChain looks for the code in the message.
            Error::Overflow { .. } => {
                Self { param: Some("messages".into()), ..Self::new(400, OVERFLOW, format!("{OVERFLOW}: {message}")) }
            }
            Error::Unreadable { param } => Self { param: Some(param), ..Self::new(400, "invalid_request", message) },
            Error::Filtered(_) | Error::Declined(_) => Self::new(400, FILTERED, message),
            Error::Barred(_) => Self::new(403, "tier_not_allowed", message),
            Error::Unavailable(_) => Self::new(503, "tier_unavailable", message),
            Error::NoValidOutput(_) | Error::Unsure(_) => Self::new(422, NO_VALID_OUTPUT, message),
            Error::Busy => Self::new(429, "queue_full", message),
            Error::Cancelled => Self::new(499, "cancelled", message),
            Error::Backend(_) => Self::new(500, "backend_error", message),
        }
    }
}
