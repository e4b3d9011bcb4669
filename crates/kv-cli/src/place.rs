//! The store, tenant and family that a command names, and how they are opened. Nothing is created
//! unless the command asks for it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use data_bridge_kv::{Collection, Family, Layout, Options, Store};

use crate::messages::listing;
use crate::output::Negative;

/// A family or collection in a store.
#[derive(Debug, Args)]
pub struct Place {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    pub dir: PathBuf,
    /// The family or collection
    pub name: String,
    /// The tenant that holds it
    #[arg(long, default_value = "default", value_name = "T")]
    pub tenant: String,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LayoutName {
    /// All tenants share one file and one log
    SingleFile,
    /// Each tenant has its own
    FilePerTenant,
}

impl From<LayoutName> for Layout {
    fn from(name: LayoutName) -> Layout {
        match name {
            LayoutName::SingleFile => Layout::SingleFile,
            LayoutName::FilePerTenant => Layout::FilePerTenant,
        }
    }
}

/// For the commands that create a store where there is none.
#[derive(Debug, Args)]
pub struct Creation {
    /// The layout of a new store [default: single-file]
    #[arg(long, value_name = "L")]
    pub layout: Option<LayoutName>,
}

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
            // The first failure is reported, but a negative answer must not hide a failure to close.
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

    /// Like `named`, for a command about one key, where absence is a negative answer and no error.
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
