//! What is known of a project before any command runs: its config, profiles and trust, and its part of the state
//! folder. It reads the project, and writes only the state folder.

pub(crate) mod config;
pub(crate) mod profile;
pub(crate) mod store;
pub(crate) mod stored;
pub(crate) mod trust;
