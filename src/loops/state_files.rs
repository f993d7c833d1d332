//! Writes where a run stands into its results' folder, in our format and in Gilgamesh's.

use super::compat::gilgamesh;
use super::out_folder::OutFolder;
use super::taskstate::{TASK_STATE, TaskState};
use crate::support::error::Result;

impl OutFolder {
    pub fn write_state(&self, state: &TaskState) -> Result<()> {
        self.write_json(TASK_STATE, state)?;
        self.write_json(gilgamesh::FILE, &gilgamesh::task_state(state)).map(drop)
    }
}
