//! Internal: lets `dbkv import` find out what a write would be refused for, and then write in bulk.
//!
//! Every `text` here is JSON that the caller has already validated.

use crate::Result;
use crate::document::handles::Collection;
use crate::document::index::entry;
use crate::document::index::schema::{self, Schema};
use crate::document::index_build;
use crate::document::json::names::{self, Names};
use crate::document::json::{self, Json, Type, path};
use crate::document::record::{self, Draft};
use crate::observe::Action;

/// A unique value that a document would take.
#[derive(Debug)]
#[non_exhaustive]
pub struct Claim {
    /// Equal for two documents exactly if they collide.
    pub key: Vec<u8>,
    /// The field and the value, for a message.
    pub description: String,
}

/// Documents that are written together.
#[derive(Debug, Default)]
pub struct Load {
    documents: Vec<(Option<String>, Draft)>,
}

/// How a load treats the ids that are in the collection.
#[derive(Clone, Copy, Debug)]
pub enum Mode {
    /// It replaces their documents, and nobody else is writing, which spares it a read of each.
    Alone,
    /// It replaces their documents.
    Replace,
    /// It refuses them.
    Insert,
}

impl Load {
    /// Adds a document, which will get a generated id if it has none.
    pub fn push(&mut self, id: Option<String>, text: &str) -> Result<()> {
        self.documents.push((id, Draft::of_valid(text)?));
        Ok(())
    }

    /// Writes them all, or none.
    pub fn commit(mut self, collection: &Collection, mode: Mode) -> Result<()> {
        collection.write(Action::Transaction, |writer| {
            self.documents.iter_mut().try_for_each(|(id, draft)| match (id, mode) {
                (Some(id), Mode::Alone) => writer.overwrite(id, draft),
                (Some(id), Mode::Replace) => writer.put(id, draft, None).map(drop),
                (Some(id), Mode::Insert) => writer.insert(id, draft, None).map(drop),
                (None, _) => writer.add(draft, None).map(drop),
            })
        })
    }
}

/// Checks that `text` may be stored under `id`.
pub fn check_document(id: &str, text: &str) -> Result<()> {
    record::checked_key(id)?;
    json::check_limits("document", Json::new(text.as_bytes()))
}

/// Checks that an index can be made on `fields`.
pub fn check_index(fields: &[String]) -> Result<()> {
    index_build::checked(fields).map(drop)
}

/// Splits a list of paths at the commas that are not within a name's brackets.
pub fn split_paths(list: &str) -> Vec<String> {
    let mut paths: Vec<String> = Vec::new();
    for part in list.split(',') {
        match paths
            .last_mut()
            .filter(|open| !names::is_plain(open) && names::canonical(open).is_err())
        {
            Some(open) => open.extend([",", part]),
            None => paths.push(part.to_owned()),
        }
    }
    paths
}

/// The JSON of the value that the dotted path `field` names in `text`.
pub fn value_at<'a>(text: &'a str, field: &str) -> Option<&'a str> {
    let step = |value: Json<'a>, name: &str| match value.kind() {
        Type::Object => value.member(name),
        Type::Array => value.items().nth(path::position(name)?),
        _ => None,
    };
    let root = Json::new(text.as_bytes());
    // A key's path may have empty names, so a leading dot is first tried as one of those.
    let found = field.split('.').try_fold(root, step).or_else(|| {
        Names::of(&names::canonical(field).ok()?).try_fold(root, |value, name| step(value, &name))
    });
    str::from_utf8(found?.bytes()).ok()
}

/// The path that leads through the fields called `names`.
pub fn path_through(names: &[&str]) -> String {
    names::spell(names)
}

/// The unique values in `text`. One that a stored document other than `id`
/// holds is `AlreadyExists`.
pub fn claims(collection: &Collection, id: Option<&str>, text: &str) -> Result<Vec<Claim>> {
    let family = &collection.family;
    // No id is a lone 0xFF, so a document that has no id yet cannot pass for a value's holder.
    let id = id.map_or(&[0xFF][..], str::as_bytes);
    let mut claims = Vec::new();
    for index in Schema::decode(family.get(schema::KEY)?)?.live().filter(|index| index.unique) {
        let entries = entry::entries(index, id, Json::new(text.as_bytes()))?;
        for claim in entries.iter().filter(|entry| entry.is_claim()) {
            entry::check_claim(index, claim, id, family.get(&claim.key)?.as_deref())?;
            let description =
                format!("{} of the unique field {:?}", claim.describe(), index.name());
            claims.push(Claim { key: claim.key.to_vec(), description });
        }
    }
    Ok(claims)
}
