//! Keeps chosen fields of a document, in their order and with their text.

use std::collections::BTreeMap;

use super::names::{self, Names};
use super::text::{Json, Type};
use super::tree::write_list;
use crate::Result;

/// What to keep of a value.
#[derive(Debug, Default)]
pub(crate) struct Projection {
    is_whole: bool,
    fields: BTreeMap<Vec<u8>, Projection>,
}

impl Projection {
    pub(crate) fn of(paths: &[String]) -> Result<Projection> {
        let mut root = Projection::default();
        for path in paths {
            let path = names::canonical(path)?;
            let end = Names::of(&path)
                .fold(&mut root, |at, name| at.fields.entry(name.as_bytes().to_vec()).or_default());
            end.is_whole = true;
        }
        Ok(root)
    }

    /// Appends what it keeps of `value`. In an array, that is what it keeps of each object.
    pub(crate) fn write(&self, value: Json, out: &mut Vec<u8>) {
        match value.kind() {
            _ if self.is_whole => out.extend_from_slice(value.bytes()),
            Type::Array => {
                let kept = value.items().filter(|item| self.keeps(*item));
                write_list(*b"[]", kept, out, |item, out| self.write(item, out));
            }
            Type::Object => {
                let kept = value.members().filter_map(|(name, member)| {
                    let inner = self.fields.get(&*name.string())?;
                    inner.keeps(member).then_some((name, inner, member))
                });
                write_list(*b"{}", kept, out, |(name, inner, member), out| {
                    out.extend_from_slice(name.bytes());
                    out.push(b':');
                    inner.write(member, out);
                });
            }
            _ => out.extend_from_slice(b"{}"),
        }
    }

    fn keeps(&self, value: Json) -> bool {
        self.is_whole || matches!(value.kind(), Type::Array | Type::Object)
    }
}
