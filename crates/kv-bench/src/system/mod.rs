//! What a run needs from the operating system.

pub(crate) mod interrupt;
pub(crate) mod machine;
pub(crate) mod scratch;
pub(crate) mod terminal;
