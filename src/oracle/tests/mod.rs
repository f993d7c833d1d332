//! Reads each test's name and outcome from what a runner printed or reported, and compares two runs. Pure.

mod cargo;
mod compare;
mod go;
mod junit;
mod lines;
mod python;
mod results;
mod summary;
mod tap;

pub(crate) use compare::{TestChanges, own_name};
pub(crate) use junit::read_junit;
pub(crate) use lines::{OutputReader, only_names_a_pass};
pub(crate) use results::{TestOutcome, TestResults};
