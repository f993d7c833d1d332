//! Tells a change that weakens the tests from one that adds to them. `review` reads the change and runs nothing, `gone`
//! compares its run with the base's, and `old_tests` runs the base's tests on its source.

mod claims;
mod code;
mod examples;
mod facts;
mod gone;
mod inline;
mod make;
mod material;
mod names;
mod old_tests;
mod reach;
mod review;
mod rewriting;
mod roles;
mod settings;
mod sides;
mod split;
mod survey;
mod tampering;
mod test_files;
mod test_folders;
mod users;
mod weakening;

pub(super) use gone::missing_tests;
pub(crate) use names::is_named_as_test;
pub(super) use old_tests::run_old_tests;
pub(super) use reach::Reach;
pub(super) use review::Review;
pub(super) use sides::Sides;
pub(crate) use sides::scripts_of;
