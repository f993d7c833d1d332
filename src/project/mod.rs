//! What is known of a project before any command runs: its config, policy, profiles and trust, and its part of the state
//! folder. It reads the project, and writes only the state folder.

pub(crate) mod commands;
pub(crate) mod config;
mod facts;
pub(crate) mod init;
pub(crate) mod migrations;
mod moves;
mod options;
pub(crate) mod policy;
pub(crate) mod presets;
pub(crate) mod profile;
pub(crate) mod secrets;
pub(crate) mod store;
pub(crate) mod stored;
pub(crate) mod trust;
pub(crate) mod user_config;

pub(crate) use facts::Project;
pub(crate) use options::{BackendChoice, LeastTier, Options};
