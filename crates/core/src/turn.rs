//! The one request type. Every API is translated to it at the edge.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Tool, estimate_tokens};

const MOST_TOOLS: usize = 16_384;

/// What a vendor counts for a large image. A document is counted by its size, but as no less.
const IMAGE_TOKENS: usize = 4000;
const DOCUMENT_BYTES_A_TOKEN: usize = 16;

/// One request for the assistant's next message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    /// Whether a reply may hold more than one call.
    pub parallel_calls: bool,
    pub format: Format,
    pub sampling: Sampling,
    /// A cap on the tokens of the reply. Without one, the window is the cap.
    pub max_tokens: Option<usize>,
    /// Text that ends a plain answer and is left out of it.
    pub stop: Vec<String>,
    /// Words that the answer must continue. They are not repeated in it.
    pub opening: String,
    /// What the messages hold besides text.
    pub attachments: Vec<Attachment>,
    /// A floor that is less sure than this of a call or a decision gives `Error::Unsure` in place of a reply.
    pub least_confidence: f32,
    /// Whether the report should say why each decision was made.
    pub explain: bool,
    /// The request as its client wrote it, for a tier that speaks the same API.
    #[serde(skip)]
    pub original: Option<Arc<Original>>,
    #[serde(skip)]
    pub asked: Asked,
}

/// How the client asked, where that matters to a remote tier alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asked {
    /// The temperature is our default, and not the client's wish.
    pub omits_temperature: bool,
    /// No text reaches the client before the end, so a reply that breaks off can begin again.
    pub is_unstreamed: bool,
    /// The `anthropic-beta` headers, which some fields of the original request need.
    pub betas: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The position of its message.
    pub message: usize,
    /// Where the request holds it, for errors.
    pub param: String,
    pub is_image: bool,
    /// An address or a `data:` URL. Empty if it has neither, so that only its own API can carry it.
    pub url: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Original {
    pub api: Api,
    pub body: Value,
}

/// The APIs that a remote tier may speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenAi,
    Anthropic,
}

impl ToolChoice {
    pub fn allows(&self, tool: &str) -> bool {
        match self {
            Self::Auto | Self::Required => true,
            Self::None => false,
            Self::Named(name) => name == tool,
            Self::Allowed { names, .. } => names.iter().any(|name| name == tool),
        }
    }

    pub fn demands_a_call(&self) -> bool {
        matches!(self, Self::Required | Self::Named(_) | Self::Allowed { required: true, .. })
    }
}

impl Turn {
    /// The cap on a reply where a server or a budget needs one and the client gave none.
    pub const DEFAULT_MAX_TOKENS: usize = 8192;

    /// Refuses a turn that no model could take.
    pub fn check(&self) -> Result<(), Error> {
        if self.messages.is_empty() {
            return Err(Error::invalid("messages", "messages must hold at least one message"));
        }
        if self.tools.len() > MOST_TOOLS {
            let fault = format!("there are {} tools, and at most {MOST_TOOLS} are taken", self.tools.len());
            return Err(Error::invalid("tools", fault));
        }
        let named = match &self.tool_choice {
            ToolChoice::Named(name) => std::slice::from_ref(name),
            ToolChoice::Allowed { names, .. } => names,
            _ => &[],
        };
        let names: HashSet<&String> = self.tools.iter().map(|tool| &tool.name).collect();
        let fault = match named.iter().find(|name| !names.contains(name)) {
            Some(name) => format!("tool_choice names {name:?}, which is not among the tools"),
            None if self.tool_choice.demands_a_call() && !names.iter().any(|name| self.tool_choice.allows(name)) => {
                "tool_choice requires a call, but no tool is on offer".into()
            }
            None => return Ok(()),
        };
        Err(Error::invalid("tool_choice", fault))
    }

    /// Refuses a turn that has attachments.
    pub fn check_is_text(&self) -> Result<(), Error> {
        self.attachments.first().map_or(Ok(()), |attachment| Err(Error::Unreadable { param: attachment.param.clone() }))
    }

    /// About how many tokens the messages, tools, format and attachments take, for any model.
    pub fn estimate_tokens(&self) -> usize {
        let tool = |tool: &Tool| estimate_tokens(&format!("{} {} {}", tool.name, tool.description, tool.parameters));
        let attachment = |attachment: &Attachment| match attachment.is_image {
            true => IMAGE_TOKENS,
            false => IMAGE_TOKENS.max(attachment.url.len() / DOCUMENT_BYTES_A_TOKEN),
        };
        let calls = self.messages.iter().flat_map(Message::calls).map(|call| call.arguments.as_str());
        let texts = self.messages.iter().map(Message::text).chain(calls).map(estimate_tokens);
        let format = match &self.format {
            Format::JsonSchema { schema, .. } => estimate_tokens(&schema.to_string()),
            _ => 0,
        };
        texts.chain(self.tools.iter().map(tool)).chain(self.attachments.iter().map(attachment)).sum::<usize>() + format
    }

    /// The `opening` as an order in words, for a model that cannot be made to continue its own reply.
    pub fn continuation(&self) -> Option<String> {
        (!self.opening.is_empty()).then(|| crate::opaque::continuing(&self.opening))
    }

    pub fn new(messages: Vec<Message>, tools: Vec<Tool>) -> Self {
        Self {
            messages,
            tools,
            tool_choice: ToolChoice::Auto,
            parallel_calls: true,
            format: Format::Text,
            sampling: Sampling::default(),
            max_tokens: None,
            stop: Vec::new(),
            opening: String::new(),
            attachments: Vec::new(),
            least_confidence: 0.0,
            explain: false,
            original: None,
            asked: Asked::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    System(String),
    User(String),
    Assistant { text: String, calls: Vec<Call> },
    ToolResult { call_id: String, text: String, status: Status },
}

/// How a call ended. Only MCP and Anthropic's API say; it is never guessed from a result's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Unknown,
    Succeeded,
    Failed,
}

impl Message {
    /// The result of a call that is not known to have succeeded or failed.
    pub fn result(call_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self::ToolResult { call_id: call_id.into(), text: text.into(), status: Status::Unknown }
    }

    /// The text, for a reader that has no other way to learn that a call failed.
    pub fn marked_text(&self) -> Cow<'_, str> {
        match self {
            Self::ToolResult { text, status: Status::Failed, .. } => format!("Error: {text}").into(),
            other => other.text().into(),
        }
    }

    /// What the user last said, or nothing if they never spoke.
    pub fn last_request(messages: &[Self]) -> &str {
        messages.iter().rfind(|message| matches!(message, Self::User(_))).map_or("", Self::text)
    }

    pub fn text(&self) -> &str {
        match self {
            Self::System(text) | Self::User(text) | Self::Assistant { text, .. } | Self::ToolResult { text, .. } => {
                text
            }
        }
    }

    pub fn calls(&self) -> &[Call] {
        match self {
            Self::Assistant { calls, .. } => calls,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// JSON text. Clients and other servers may send text that does not parse.
    pub arguments: String,
}

impl Call {
    /// A call with a fresh id of nine letters and digits, which every upstream API accepts.
    pub fn new(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        let id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
        Self { id, name: name.into(), arguments: arguments.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    Named(String),
    /// Only these tools may be called; with `required`, one of them must be.
    Allowed {
        names: Vec<String>,
        required: bool,
    },
}

/// The shape of an answer that is not a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Format {
    Text,
    JsonObject,
    JsonSchema {
        schema: Value,
        strict: bool,
    },
    /// A plan, in the shape of [`plan_schema`](crate::plan_schema). The tools are its actions, and are never called.
    Plan,
}

/// How the words of an answer are drawn. The default always takes the likeliest token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub temperature: f32,
    pub top_p: Option<f32>,
    pub top_k: Option<usize>,
    pub seed: Option<u64>,
    pub frequency_penalty: f32,
    pub presence_penalty: f32,
    /// Token ids of the serving model, each with an amount added to its logit.
    pub logit_bias: Vec<(u32, f32)>,
}
