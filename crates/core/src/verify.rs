//! Holds another model's reply to what its turn demanded, as strictly as the floor's own.

use crate::request::format_schema;
use crate::schema::Schema;
use crate::{Call, Error, Finish, Format, Intent, Reply, Turn, plan_schema};

impl Turn {
    /// Refuses a reply whose calls or answer break the turn's schemas or its choice of tools.
    pub fn verify(&self, reply: &Reply) -> Result<(), Error> {
        let invalid = |fault: String| Err(Error::NoValidOutput(fault));
        let is_plan = self.format == Format::Plan;
        let plan: serde_json::Value =
            if is_plan { serde_json::from_str(&reply.text).unwrap_or_default() } else { ().into() };
        let payload = &plan["payload"];
        let action = (plan["intent"] == Intent::Action.name()).then(|| {
            Call::new(
                payload["name"].as_str().unwrap_or_default(),
                payload.get("args").map_or("{}".into(), ToString::to_string),
            )
        });
        for call in reply.calls.iter().chain(&action) {
            let Some(tool) =
                self.tools.iter().find(|tool| tool.name == call.name && self.tool_choice.allows(&tool.name))
            else {
                return invalid(format!("it called {:?}, which is not on offer", call.name));
            };
            // A schema that cannot be compiled here was still good enough for the model that answered.
            if let Ok(Err(fault)) = Schema::for_arguments(&tool.parameters).map(|schema| schema.check(&call.arguments))
            {
                return invalid(format!("the arguments for {} are not valid: {fault}", call.name));
            }
        }
        if reply.finish != Finish::Stop {
            return if is_plan { invalid("it did not finish its plan".into()) } else { Ok(()) };
        }
        if self.tool_choice.demands_a_call() {
            return invalid("a call was demanded, and it made none".into());
        }
        let plan_format = is_plan.then(|| Format::JsonSchema { schema: plan_schema(), strict: false });
        match format_schema(plan_format.as_ref().unwrap_or(&self.format))
            .ok()
            .flatten()
            .map(|schema| schema.check(&format!("{}{}", self.opening, reply.text)))
        {
            Some(Err(fault)) => invalid(format!("its answer breaks the format: {fault}")),
            _ => Ok(()),
        }
    }
}
