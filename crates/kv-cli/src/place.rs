//! The store, tenant and family that a command names. Nothing is created unless the command asks for it.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use data_bridge_kv::Layout;
use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::request::{Locate, Located, Target};

use crate::access::Access;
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Family,
    Collection,
}

impl Creation {
    pub fn apply(&self, access: Access) -> Access {
        access.layout(self.layout.map(Layout::from))
    }
}

impl Place {
    pub fn target(&self) -> Target {
        Target { tenant: self.tenant.clone(), name: self.name.clone() }
    }

    /// Runs `work` on the store, which is created if need be.
    pub fn with_new_store(
        &self,
        access: Access,
        work: impl FnOnce(&Session) -> Result<()>,
    ) -> Result<()> {
        self.check_names()?;
        access.creating().writing_to(&self.tenant).run(&self.dir, work)
    }

    /// Refuses a bad name before a store is made for it.
    pub fn check_names(&self) -> Result<()> {
        check_name(&self.tenant).and(check_name(&self.name))
    }

    /// What the name stands for; its absence is an error.
    pub fn kind(&self, store: &Session) -> Result<Kind> {
        self.look_up(store)?.map_err(anyhow::Error::msg)
    }

    /// Like `kind`, for a command about one key, where absence is a negative answer and no error.
    pub fn holder(&self, store: &Session) -> Result<Kind> {
        Ok(self.look_up(store)?.map_err(Negative)?)
    }

    /// The target, if `kind` says that it is a collection.
    pub fn collection(&self, kind: Kind) -> Result<Target> {
        if kind == Kind::Family {
            bail!(
                "{:?} is a family of bytes, not a collection of documents; read it with get or scan",
                self.name
            );
        }
        Ok(self.target())
    }

    /// What the name stands for, or else a message that says what there is.
    pub fn look_up(&self, store: &Session) -> Result<Result<Kind, String>> {
        let Place { tenant, name, .. } = self;
        Ok(match store.ask(Locate { target: self.target() })? {
            Located::Family => Ok(Kind::Family),
            Located::Collection => Ok(Kind::Collection),
            Located::NoTenant(known) => {
                Err(format!("the store has no tenant {tenant:?}; it has {}", listing(known)))
            }
            Located::NoName(known) => Err(format!(
                "tenant {tenant:?} has no family or collection {name:?}; it has {}",
                listing(known)
            )),
        })
    }
}

pub fn check_name(name: &str) -> Result<()> {
    if !(1..=255).contains(&name.len()) {
        bail!("a name is 1 to 255 bytes long, and {name:?} has {}", name.len());
    }
    Ok(())
}
