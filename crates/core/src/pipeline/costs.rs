//! What each mistake costs, and the thresholds that follow. The unit is one question that was not needed.

use crate::Effect;

const WRONG_READ: f32 = 1.5;
const WRONG_WRITE: f32 = 2.0;
const WRONG_DESTRUCTION: f32 = 4.0;
/// It loses an answer that the model could have given.
const WRONG_REFUSAL: f32 = 4.0;
/// The time that drafting a call takes.
const DRAFT: f32 = 0.15;
/// A warning to claim nothing makes an answer a little stiffer.
const WARNING: f32 = 0.2;

/// Where both mistakes cost the same, such as a call that was not due and a call that was missed.
pub const EVEN: f32 = 0.5;
/// The chance that the user asked for a write, from which it is made although a result may have prompted it.
pub const TO_TRUST_A_RESULT: f32 = worth_the_risk(WRONG_WRITE);
pub const TO_DRAFT: f32 = DRAFT;
pub const TO_WARN: f32 = WARNING;
pub const TO_REFUSE: f32 = worth_the_risk(WRONG_REFUSAL);
/// For what nothing else will check, such as that a reply means yes.
pub const SURE: f32 = worth_the_risk(WRONG_DESTRUCTION);

/// The chance of being right from which a call is made without asking.
pub fn to_call(effect: Effect) -> f32 {
    worth_the_risk(wrong_call(effect))
}

/// The chance from which one of two candidates is plainly the one that was meant. A read is never held up for this.
pub fn to_prefer(effect: Effect) -> f32 {
    if effect == Effect::Reads { EVEN } else { wrong_call(effect) / (wrong_call(effect) + 1.0) }
}

fn wrong_call(effect: Effect) -> f32 {
    match effect {
        Effect::Reads => WRONG_READ,
        Effect::Writes => WRONG_WRITE,
        Effect::Destroys => WRONG_DESTRUCTION,
    }
}

/// The chance of being right at which acting costs as much, on average, as asking.
const fn worth_the_risk(mistake: f32) -> f32 {
    1.0 - 1.0 / mistake
}
