//! Where there are no Unix sockets, no process shares its store.

use super::request::{Request, Rows};
use crate::Result;

pub enum Connection {}

pub fn connect(_: &std::path::Path) -> Result<Option<Connection>> {
    Ok(None)
}

impl Connection {
    pub fn ask<R: Request>(
        self,
        _: &R,
        _: &mut dyn std::io::Read,
        _: &mut Rows<'_>,
    ) -> Result<R::Answer> {
        match self {}
    }
}
