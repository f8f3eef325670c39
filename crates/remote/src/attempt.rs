//! One request to a server, and what it is booked at however it ends.

use groundfloor_core::{Error, Meter, Reply, Turn, Usage, estimate_tokens};
use groundfloor_wire::Decoder;

/// It is booked when it is dropped, so that a request which is cancelled half way counts too.
pub struct Attempt<'a> {
    pub decoder: Box<dyn Decoder>,
    /// False once it is known that no model worked on the request.
    pub is_billed: bool,
    /// The counts of a whole reply.
    final_usage: Option<Usage>,
    turn: &'a Turn,
    meter: Option<&'a dyn Meter>,
}

impl<'a> Attempt<'a> {
    /// Fails if the meter does not let the request be sent.
    pub fn begin(turn: &'a Turn, decoder: Box<dyn Decoder>, meter: Option<&'a dyn Meter>) -> Result<Self, Error> {
        if let Some(meter) = meter {
            meter.reserve(Usage::ceiling(turn))?;
        }
        Ok(Self { decoder, is_billed: true, final_usage: None, turn, meter })
    }

    pub fn complete(&mut self, reply: &Reply) {
        if reply.usage.prompt_tokens > 0 {
            self.final_usage = Some(reply.usage);
            return;
        }
        let calls = reply.calls.iter().map(|call| &call.arguments);
        let written: usize = calls.chain([&reply.text]).map(|text| estimate_tokens(text)).sum();
        self.final_usage = Some(Usage::estimate(self.turn, written.max(self.decoder.usage().completion_tokens)));
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let Some(meter) = self.meter else { return };
        let usage = self.final_usage.unwrap_or_else(|| self.decoder.usage());
        meter.charge(match usage.prompt_tokens {
            _ if !self.is_billed => Usage::default(),
            // A server that gave no counts still charges.
            0 => Usage::estimate(self.turn, usage.completion_tokens),
            _ => usage,
        });
    }
}
