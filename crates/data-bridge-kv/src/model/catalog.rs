//! The rows of a volume's catalog. They are logged and checkpointed like any others.

use super::{Row, TableId};

const TENANT: u8 = b'T';
const DROPPING: u8 = b'D';
const FAMILY: u8 = b'F';

/// What a family holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bytes = 0,
    Collection = 1,
    /// The engine's own, such as leases. These have names apart from the user's.
    Internal = 2,
}

/// What the keys of a collection's documents start with.
pub(crate) const DOCUMENT_PREFIX: &[u8] = b"d";

/// The names of the internal families. That of a feed goes on with its history's id, in hex.
pub(crate) mod internal {
    pub const LEASES: &str = "leases";
    pub const QUOTA: &str = "quota";
    pub const FEED: &str = "changes ";
    pub const FEED_SIZES: &str = "sizes of feeds";
    /// In the root: the number that all new lease tokens and versions are above.
    pub const FLOOR: &str = "floor";
    /// It is empty, and says that its tenant's first rows did not go through the outbox.
    pub const LOADED: &str = "loaded";
    /// It is empty, and stands in for any family that a follower does not have yet.
    pub const EMPTY: &str = "empty";
    /// How far a follower has brought its tenant.
    pub const POSITION: &str = "position";
}

impl Kind {
    pub fn decode(byte: u8) -> Option<Kind> {
        [Kind::Bytes, Kind::Collection, Kind::Internal].get(usize::from(byte)).copied()
    }

    /// The id of the history that a family of this kind and name keeps, if it is a feed.
    pub fn history(self, name: &str) -> Option<u64> {
        let id = name.strip_prefix(internal::FEED).filter(|_| self == Kind::Internal)?;
        u64::from_str_radix(id, 16).ok()
    }

    /// Whether such a family would mean nothing in a copy of its volume, whose records have other numbers.
    pub fn is_bound_to_log(self, name: &str) -> bool {
        let names = [internal::FEED_SIZES, internal::LOADED, internal::EMPTY, internal::POSITION];
        self.history(name).is_some() || (self == Kind::Internal && names.contains(&name))
    }

    /// Whether such a family goes with its tenant into another store.
    pub fn is_tenants_data(self, name: &str) -> bool {
        self != Kind::Internal || [internal::LEASES, internal::QUOTA].contains(&name)
    }

    pub fn noun(self) -> &'static str {
        match self {
            Kind::Bytes | Kind::Internal => "family",
            Kind::Collection => "collection",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Listing<'a> {
    Tenant {
        name: &'a str,
        id: u64,
    },
    /// A dropped tenant whose directory may still be there.
    Dropping {
        id: u64,
    },
    /// `tenant` is 0 where the volume is the tenant's own.
    Family {
        tenant: u64,
        name: &'a str,
        kind: Kind,
        table: TableId,
    },
}

impl<'a> Listing<'a> {
    pub fn key(&self) -> Vec<u8> {
        match *self {
            Listing::Tenant { name, .. } => [&[TENANT], name.as_bytes()].concat(),
            Listing::Dropping { id } => [&[DROPPING][..], &id.to_be_bytes()].concat(),
            Listing::Family { tenant, name, kind, .. } => {
                [&[FAMILY][..], &tenant.to_be_bytes(), &[kind as u8], name.as_bytes()].concat()
            }
        }
    }

    pub fn value(&self) -> [u8; 8] {
        match *self {
            Listing::Tenant { id, .. } | Listing::Dropping { id } => id.to_le_bytes(),
            Listing::Family { table, .. } => table.0.to_le_bytes(),
        }
    }

    /// The tenant, kind and name of the family that this key lists, if it lists one.
    pub fn family_in(key: &'a [u8]) -> Option<(u64, Kind, &'a str)> {
        let (tenant, rest) = key.strip_prefix(&[FAMILY])?.split_first_chunk()?;
        let (kind, name) = rest.split_first()?;
        Some((u64::from_be_bytes(*tenant), Kind::decode(*kind)?, str::from_utf8(name).ok()?))
    }

    pub fn decode(row: Row<'a>) -> Option<Listing<'a>> {
        let number = u64::from_le_bytes(row.value.try_into().ok()?);
        match row.key.split_first()? {
            (&TENANT, name) => {
                Some(Listing::Tenant { name: str::from_utf8(name).ok()?, id: number })
            }
            (&DROPPING, _) => Some(Listing::Dropping { id: number }),
            _ => {
                let (tenant, kind, name) = Listing::family_in(row.key)?;
                Some(Listing::Family { tenant, name, kind, table: TableId(number) })
            }
        }
    }
}
