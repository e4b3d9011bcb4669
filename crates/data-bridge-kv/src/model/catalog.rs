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

impl Kind {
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

    pub fn decode(row: Row<'a>) -> Option<Listing<'a>> {
        let number = u64::from_le_bytes(row.value.try_into().ok()?);
        match row.key.split_first()? {
            (&TENANT, name) => {
                Some(Listing::Tenant { name: str::from_utf8(name).ok()?, id: number })
            }
            (&DROPPING, _) => Some(Listing::Dropping { id: number }),
            (&FAMILY, rest) => {
                let (tenant, rest) = rest.split_first_chunk()?;
                let (kind, name) = rest.split_first()?;
                Some(Listing::Family {
                    tenant: u64::from_be_bytes(*tenant),
                    name: str::from_utf8(name).ok()?,
                    kind: *[Kind::Bytes, Kind::Collection, Kind::Internal]
                        .get(usize::from(*kind))?,
                    table: TableId(number),
                })
            }
            _ => None,
        }
    }
}
