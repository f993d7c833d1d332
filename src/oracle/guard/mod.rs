//! Finds where a change alters what judges it. It knows which files are tests, has the checks run on other mixes of old
//! and new, and reads very little. A finding costs one key press, so nothing here has to prove that a test means the same.

mod findings;
mod gone;
mod inline;
mod loss;
mod material;
mod settings;
mod tokens;

pub(super) use findings::{by_reading, old_tests_fail};
pub(super) use gone::missing_tests;
pub(crate) use material::is_prose;
pub(super) use material::{Material, Sorting};
