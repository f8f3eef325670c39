//! Grounded tool calls from a small on-device model, behind the OpenAI API.
