//! Tests through the real binary, kernel and toolchains. Those marked `ignore` need `scripts/install-tools`, or
//! root; `scripts/test` runs them too.
#![allow(clippy::unwrap_used, clippy::panic)]

mod agent;
mod batch;
mod campaign;
mod cheats;
mod ci;
mod commit;
mod crash;
mod edits;
mod fence;
mod honest;
mod hosts;
mod lasting;
mod layers;
mod limits;
mod lines;
mod manual;
mod oracle;
mod plans;
mod policy;
mod presets;
mod random;
mod refusals;
mod repair;
mod review;
mod schemas;
mod scratches;
mod secrets;
mod stored;
mod support;
mod terminal;
mod toolchains;
