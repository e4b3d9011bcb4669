//! Opens the store and finds what a command names, creating nothing unless asked to.

use anyhow::{Result, bail};
use data_bridge_kv::{Collection, Family, Options, Store};

use crate::cli::{Creation, Place};
use crate::output::Negative;

pub enum Named {
    Family(Family),
    Collection(Collection),
}

/// Options that open only a store which exists.
pub fn options(memory_budget: Option<usize>) -> Options {
    let options = Options::new().create(false);
    match memory_budget {
        Some(bytes) => options.memory_budget(bytes),
        None => options,
    }
}

impl Creation {
    pub fn apply(&self, options: Options) -> Options {
        match self.layout {
            Some(layout) => options.layout(layout.into()),
            None => options,
        }
    }
}

impl Place {
    /// Runs `work` on the store, and reports a failure to close it too.
    pub fn with_store(
        &self,
        options: Options,
        work: impl FnOnce(&Store) -> Result<()>,
    ) -> Result<()> {
        let store = options.open(&self.dir)?;
        let outcome = work(&store);
        match (outcome, store.close()) {
            // What went wrong first is the cause, but an answer must not hide a failure.
            (Err(cause), _) if !cause.is::<Negative>() => Err(cause),
            (outcome, closed) => closed.map_err(anyhow::Error::from).and(outcome),
        }
    }

    /// Like `with_store`, but creates the store if need be.
    pub fn with_new_store(
        &self,
        options: Options,
        work: impl FnOnce(&Store) -> Result<()>,
    ) -> Result<()> {
        self.check_names()?;
        self.with_store(options.create(true), work)
    }

    /// Refuses a bad name before a store is made for it.
    pub fn check_names(&self) -> Result<()> {
        for name in [&self.tenant, &self.name] {
            if !(1..=255).contains(&name.len()) {
                bail!("a name is 1 to 255 bytes long, and {name:?} has {}", name.len());
            }
        }
        Ok(())
    }

    /// The family or collection; its absence is an error.
    pub fn named(&self, store: &Store) -> Result<Named> {
        self.lookup(store)?.map_err(anyhow::Error::msg)
    }

    /// The same, for a command about one key, where absence is an answer.
    pub fn holder(&self, store: &Store) -> Result<Named> {
        Ok(self.lookup(store)?.map_err(Negative)?)
    }

    pub fn collection(&self, named: Named) -> Result<Collection> {
        match named {
            Named::Collection(collection) => Ok(collection),
            Named::Family(_) => bail!(
                "{:?} is a family of bytes, not a collection of documents; read it with get or scan",
                self.name
            ),
        }
    }

    fn lookup(&self, store: &Store) -> Result<Result<Named, String>> {
        let Some(tenant) = store.existing_tenant(&self.tenant)? else {
            let known = listing(store.tenants()?);
            return Ok(Err(format!("the store has no tenant {:?}; it has {known}", self.tenant)));
        };
        let mut names = tenant.collections()?;
        let found = if names.contains(&self.name) {
            tenant.existing_collection(&self.name)?.map(Named::Collection)
        } else {
            tenant.existing_family(&self.name)?.map(Named::Family)
        };
        names.extend(tenant.families()?);
        Ok(found.ok_or_else(|| {
            let (name, known) = (&self.name, listing(names));
            format!("tenant {:?} has no family or collection {name:?}; it has {known}", self.tenant)
        }))
    }
}

/// The first few of `names`, for a message.
pub fn listing(names: Vec<String>) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
