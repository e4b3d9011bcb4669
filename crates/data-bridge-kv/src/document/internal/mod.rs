//! What verify, repair, shipping, `dbkv import` and the server need of a collection beyond its public methods.

pub mod check;
pub mod ids;
pub mod import;
pub mod versions;
