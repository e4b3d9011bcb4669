pub(super) mod bloom;
pub(super) mod main;
pub(super) mod rows;
pub(super) mod runs;
pub(super) mod state;
mod stretch;
