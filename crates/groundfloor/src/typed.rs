//! Tools and answers as Rust types.

use groundfloor_core::{Call, Cancel, Error, Finish, Format, Message, Responder, Tool, Turn};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

/// A tool whose arguments are a `T`. The doc comments of `T` and of its fields are what the model reads.
pub fn tool<T: JsonSchema>(name: &str) -> Tool {
    let mut parameters = schemars::schema_for!(T);
    let description =
        parameters.remove("description").and_then(|text| text.as_str().map(String::from)).unwrap_or_default();
    Tool { name: name.into(), description, parameters: parameters.to_value(), ..Tool::default() }
}

/// The arguments of a call to a [`tool`] of this type.
pub fn arguments<T: DeserializeOwned>(call: &Call) -> Result<T, Error> {
    parse(&call.arguments)
}

/// The answer to `request`, as a `T`.
pub fn extract<T: JsonSchema + DeserializeOwned>(model: &dyn Responder, request: &str) -> Result<T, Error> {
    let format = Format::JsonSchema { schema: schemars::schema_for!(T).to_value(), strict: false };
    let turn = Turn { format, ..Turn::new(vec![Message::User(request.into())], Vec::new()) };
    let reply = model.respond(&turn, &Cancel::default(), &mut |_| {})?;
    match reply.finish {
        Finish::Length => Err(Error::NoValidOutput("the window ended its answer".into())),
        Finish::ContentFilter => Err(Error::Declined(reply.text)),
        Finish::Stop | Finish::ToolCalls => parse(&reply.text),
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text)
        .map_err(|error| Error::NoValidOutput(format!("it is no {}: {error}", std::any::type_name::<T>())))
}
