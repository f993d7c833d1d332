//! The files, names and flags of the tools that a loop can stand in for, a file each. Pure.

pub(super) mod bareloop;
pub(super) mod eidolons;
pub(super) mod gilgamesh;
pub(super) mod grind;
