//! Random commits, each of which is made in a store and in a model of it.

use super::past::State;
use crate::support::{Contents, noise};
use data_bridge_kv::{Result, Store};
use fastrand::Rng;

type Rows = Vec<(String, Option<Vec<u8>>)>;

#[derive(derive_more::Debug)]
pub enum Write {
    MakeTenant,
    DropTenant,
    #[debug("Load")]
    Load(Contents),
    MakeFamily(String),
    DropFamily(String),
    Clear(String),
    DeleteRange(String, String, String),
    /// A transaction over several families.
    #[debug("Rows")]
    Rows(Vec<(String, Rows)>),
}

fn key(rng: &mut Rng) -> String {
    format!("k{:02}", rng.u8(..24))
}

fn rows(rng: &mut Rng) -> Rows {
    let row = |_| {
        let bytes = if rng.u8(..40) == 0 { rng.usize(..40_000) } else { rng.usize(8..300) };
        (key(rng), (rng.u8(..5) > 0).then(|| noise(bytes, rng.u64(..))))
    };
    (0..3).map(row).collect()
}

impl Write {
    pub fn draw(rng: &mut Rng, state: &State) -> Write {
        let family = ["x", "y"][rng.usize(..2)].to_owned();
        let Some(contents) = state else {
            let rows = rows(rng).into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
            let loaded = Contents::from([(family, rows.collect())]);
            return if rng.bool() { Write::MakeTenant } else { Write::Load(loaded) };
        };
        match rng.u8(..60) {
            0 => Write::DropTenant,
            _ if !contents.contains_key(&family) => Write::MakeFamily(family),
            1 => Write::DropFamily(family),
            2 => Write::Clear(family),
            3 | 4 => {
                let ends = [key(rng), key(rng)];
                Write::DeleteRange(
                    family,
                    ends.iter().min().unwrap().clone(),
                    ends.iter().max().unwrap().clone(),
                )
            }
            _ => Write::Rows(contents.keys().map(|name| (name.clone(), rows(rng))).collect()),
        }
    }

    pub fn after(&self, state: &State) -> State {
        let mut contents = state.clone().unwrap_or_default();
        match self {
            Write::MakeTenant => {}
            Write::DropTenant => return None,
            Write::Load(loaded) => contents = loaded.clone(),
            Write::MakeFamily(name) | Write::Clear(name) => {
                contents.insert(name.clone(), Default::default());
            }
            Write::DropFamily(name) => drop(contents.remove(name)),
            Write::DeleteRange(name, start, end) => {
                let deleted = start.as_bytes()..end.as_bytes();
                contents.get_mut(name).unwrap().retain(|key, _| !deleted.contains(&&key[..]));
            }
            Write::Rows(families) => {
                for (name, rows) in families {
                    let family = contents.get_mut(name).unwrap();
                    for (key, value) in rows.clone() {
                        family.remove(key.as_bytes());
                        family.extend(value.map(|value| (key.into(), value)));
                    }
                }
            }
        }
        Some(contents)
    }

    pub fn make(&self, store: &Store, name: &str) -> Result<()> {
        let family = |family: &str| store.tenant(name)?.family(family);
        match self {
            Write::MakeTenant => store.tenant(name).map(drop),
            Write::DropTenant => store.drop_tenant(name).map(drop),
            Write::Load(contents) => {
                let (source, mut dump) = (Store::in_memory()?.tenant("source")?, Vec::new());
                for (name, rows) in contents {
                    source.family(name)?.set_many(rows)?;
                }
                source.dump(&mut dump)?;
                store.load(name, &dump[..]).map(drop)
            }
            Write::MakeFamily(name) => family(name).map(drop),
            Write::DropFamily(family) => store.tenant(name)?.drop_family(family).map(drop),
            Write::Clear(name) => family(name)?.clear(),
            Write::DeleteRange(name, start, end) => family(name)?.delete_range(&**start..&**end),
            Write::Rows(families) => {
                let handles =
                    families.iter().map(|(name, _)| family(name)).collect::<Result<Vec<_>>>()?;
                store.tenant(name)?.transaction(|txn| {
                    for (family, (_, rows)) in handles.iter().zip(families) {
                        rows.iter().try_for_each(|(key, value)| match value {
                            Some(value) => txn.set(family, key, value),
                            None => txn.delete(family, key),
                        })?;
                    }
                    Ok(())
                })
            }
        }
    }
}
