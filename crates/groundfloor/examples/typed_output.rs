//! An answer as a Rust type: `cargo run --release --example typed_output -- "The kettle leaks. Refund me."`.

use groundfloor::{Config, typed};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mood {
    Pleased,
    Neutral,
    Unhappy,
}

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// The product, in a word or two.
    #[schemars(length(max = 40))]
    product: String,
    mood: Mood,
    wants_refund: bool,
}

fn main() -> anyhow::Result<()> {
    let text = std::env::args().nth(1).unwrap_or("The kettle leaks. I want my money back.".into());
    let config = std::env::var_os("GROUNDFLOOR_CONFIG").map(Config::read).transpose()?.unwrap_or_default();
    let Review { product, mood, wants_refund } = typed::extract(&config.open(&mut |_| {})?, &text)?;
    println!("{product}: {mood:?}, refund: {wants_refund}");
    Ok(())
}
