//! How a command gets at its store: by opening it, or through the process that has it open.

use std::path::Path;

use anyhow::Result;
use data_bridge_kv::internal::Session;
use data_bridge_kv::internal::request::{CheckLayout, Flush};
use data_bridge_kv::{Durability, Layout, Options};

use crate::output::Negative;

/// By default it opens only a store that exists, and writes to it.
#[derive(Clone)]
pub struct Access {
    pub options: Options,
    /// The tenant whose writes are synced at the end.
    written: Option<String>,
    layout: Option<Layout>,
}

impl Access {
    pub fn new(memory_budget: Option<usize>) -> Access {
        let options = memory_budget.into_iter().fold(Options::new(), Options::memory_budget);
        Access { options: options.create(false), written: None, layout: None }
    }

    pub fn reading(self) -> Access {
        Access { options: self.options.read_only(true), ..self }
    }

    pub fn writing_to(self, tenant: &str) -> Access {
        Access { written: Some(tenant.to_owned()), ..self }
    }

    pub fn creating(self) -> Access {
        Access { options: self.options.create(true), ..self }
    }

    /// For many writes, which are synced together at the end.
    pub fn buffered(self) -> Access {
        Access { options: self.options.durability(Durability::Buffered), ..self }
    }

    pub fn layout(self, layout: Option<Layout>) -> Access {
        Access { options: layout.into_iter().fold(self.options, Options::layout), layout, ..self }
    }

    pub fn open(&self, dir: &Path) -> data_bridge_kv::Result<Session> {
        let session = Session::open(self.options.clone(), dir)?;
        if let Some(layout) = self.layout {
            session.ask(CheckLayout { has_file_per_tenant: layout == Layout::FilePerTenant })?;
        }
        Ok(session)
    }

    /// Runs `work` on the store in `dir`.
    pub fn run(&self, dir: &Path, work: impl FnOnce(&Session) -> Result<()>) -> Result<()> {
        let session = self.open(dir)?;
        let outcome = work(&session);
        self.finish(session, outcome)
    }

    /// Makes the command's writes durable, whatever the durability of a store that it shares.
    pub fn finish(&self, session: Session, outcome: Result<()>) -> Result<()> {
        let flushed = self.written.clone().map_or(Ok(()), |tenant| session.ask(Flush { tenant }));
        match (outcome, flushed.and(session.close())) {
            // The first failure is reported, but a negative answer must not hide a failure to close.
            (Err(cause), _) if !cause.is::<Negative>() => Err(cause),
            (outcome, closed) => closed.map_err(anyhow::Error::from).and(outcome),
        }
    }
}
