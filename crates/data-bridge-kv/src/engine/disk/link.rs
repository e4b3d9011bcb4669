//! The file `REMOTE`, which ties a store to a copy in object storage.
//!
//! The engine obeys it whoever opens the store. So a writer keeps its changes while nothing ships
//! them, and a follower takes no writes while nothing feeds it.

use super::directory::{Directory, REMOTE};
use crate::model::{Error, ErrorKind, Result};
use kv_wal::envelope::{Envelope, Fields};
use std::io;

const ENVELOPE: Envelope = Envelope { magic: b"DBKVLINK", version: 1 };
const ROLES: [Role; 4] = [Role::Shipping, Role::Following, Role::Restored, Role::Fenced];

/// What a store is to its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It keeps each change until that has been shipped.
    Shipping = 0,
    /// It takes only the changes that come from the copy.
    Following = 1,
    /// It was made from the copy, and is an ordinary store.
    Restored = 2,
    /// Another writer has taken its place.
    Fenced = 3,
}

/// What the file holds.
#[derive(Clone, Debug)]
pub struct Link {
    /// What the store is to its copy.
    pub role: Role,
    /// Whether the store holds just what `note` says. The first write of a later opening clears it.
    pub is_settled: bool,
    /// The most that all outboxes together keep on the disk.
    pub backlog_bytes: u64,
    /// The root volume's records up to this one have been shipped.
    pub shipped_seq: u64,
    /// Where the copy is.
    pub url: String,
    /// The shipper's own.
    pub note: Vec<u8>,
}

impl Link {
    pub(crate) fn read(directory: &Directory) -> Result<Option<Link>> {
        if !directory.has(REMOTE)? {
            return Ok(None);
        }
        let path = directory.path.join(REMOTE);
        let body = ENVELOPE.read(&*directory.fs, &path).map_err(Error::log)?;
        Link::decode(Fields(&body))
            .map(Some)
            .ok_or_else(|| Error::corrupt(&path, "it is malformed"))
    }

    fn decode(mut fields: Fields<'_>) -> Option<Link> {
        let [role, is_settled] = fields.array()?;
        let (backlog_bytes, shipped_seq, url_bytes) = (fields.u64()?, fields.u64()?, fields.u32()?);
        Some(Link {
            role: *ROLES.get(usize::from(role))?,
            is_settled: is_settled == 1,
            backlog_bytes,
            shipped_seq,
            url: str::from_utf8(fields.bytes(url_bytes as usize)?).ok()?.to_owned(),
            note: fields.0.to_vec(),
        })
    }

    pub(crate) fn write(&self, directory: &Directory) -> Result<()> {
        // An earlier release would write to the store without keeping the changes.
        directory.upgrade()?;
        let body = [
            &[self.role as u8, self.is_settled.into()][..],
            &self.backlog_bytes.to_le_bytes(),
            &self.shipped_seq.to_le_bytes(),
            &(self.url.len() as u32).to_le_bytes(),
            self.url.as_bytes(),
            &self.note,
        ];
        ENVELOPE.write(&*directory.fs, &directory.path, REMOTE, &body.concat()).map_err(Error::log)
    }

    pub(crate) fn remove(directory: &Directory) -> Result<()> {
        let path = directory.path.join(REMOTE);
        match directory.fs.remove_file(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            removed => removed.map_err(Error::io("remove", &path))?,
        }
        directory.sync(&directory.path)
    }

    /// Why the store takes no writes from its users, if it does not.
    pub(crate) fn refusal(&self) -> Option<Error> {
        let url = &self.url;
        let message = match self.role {
            Role::Following => {
                format!("the store follows {url}; write to the store that ships there")
            }
            Role::Fenced => format!(
                "the store is fenced, as another writer has taken over {url}; write to that one"
            ),
            Role::Shipping | Role::Restored => return None,
        };
        Some(Error::new(ErrorKind::ReadOnly, message))
    }
}
