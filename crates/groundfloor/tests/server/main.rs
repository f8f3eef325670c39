//! The server, over real loopback sockets, on scripted responders.

// Clippy allows these in `#[test]` functions, but not in the helpers that they share.
#![allow(clippy::unwrap_used)]

mod apis;
mod chat;
mod crowding;
mod guards;
mod harness;
mod lifecycle;
mod routing;
mod spending;
mod stand_in;
mod tiers;
mod watching;
