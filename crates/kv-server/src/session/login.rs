//! Runs a connection's work on its tenant: on the runtime when nothing would wait, else on a thread.

use std::sync::Arc;

use data_bridge_kv::internal::Pipeline;
use data_bridge_kv::{Error, ErrorKind, Result};

use crate::commands::{Data, Keyspace, Scope, Touched, answer};
use crate::limits::QUICK_BYTES;
use crate::resp::{Args, Replies};
use crate::shared::Shared;
use crate::tenant::ServedTenant;

pub struct Login {
    server: Arc<Shared>,
    pub served: Arc<ServedTenant>,
    is_local: bool,
    pipeline: Pipeline,
}

impl Login {
    pub async fn open(server: &Arc<Shared>, name: &str, is_local: bool) -> Result<Login> {
        let served = match server.known_tenant(name) {
            Some(served) => served,
            None => {
                let _thread = server.opening.acquire().await;
                let (server, name) = (server.clone(), name.to_owned());
                let opened = tokio::task::spawn_blocking(move || server.open_tenant(name)).await;
                opened.map_err(|error| {
                    Error::new(ErrorKind::Closed, format!("cannot open the tenant: {error}"))
                })??
            }
        };
        Ok(Login { server: server.clone(), served, is_local, pipeline: Pipeline::default() })
    }

    pub async fn await_syncs(&mut self) -> Result<()> {
        self.pipeline.await_syncs(&self.served.tenant).await
    }

    /// `None` if `work` would have to wait; it has then written nothing.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&Scope) -> Result<T>) -> Option<Result<T>> {
        let (server, served, is_local) = (&*self.server, &*self.served, self.is_local);
        self.pipeline.attempt(|call| work(&Scope::new(call, server, served, is_local)))
    }

    /// Runs `work` on one of the tenant's threads, and appends its replies to `out`.
    pub async fn offload<T: Send + 'static>(
        &mut self,
        out: &mut Replies,
        work: impl FnOnce(&Scope, &mut Replies) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (server, served, is_local) = (self.server.clone(), self.served.clone(), self.is_local);
        let mut replies = out.sibling();
        let offloaded = self.pipeline.offload(&self.served.tenant, move |call| {
            served.notice_collections()?;
            let scope = Scope::new(call, &server, &served, is_local);
            Ok((work(&scope, &mut replies)?, replies))
        });
        let (result, replies) = offloaded.await?;
        out.append(&replies);
        Ok(result)
    }

    /// Runs a command on the runtime. `None` if it would wait or take long, and has done nothing.
    #[inline]
    pub fn run_now(
        &mut self,
        data: &Data,
        database: usize,
        args: Args,
        out: &mut Replies,
    ) -> Option<Result<()>> {
        let is_quick = !data.is_long
            && args.size_bytes() <= QUICK_BYTES
            && self.served.is_open(database, data.creates_documents);
        if is_quick { self.attempt(|scope| run(scope, data, database, args, out)) } else { None }
    }

    pub async fn run(
        &mut self,
        data: Data,
        database: usize,
        args: Args<'_>,
        out: &mut Replies,
    ) -> Result<()> {
        if let Some(result) = self.run_now(&data, database, args, out) {
            return result;
        }
        let owned = args.owned();
        self.offload(out, move |scope, out| {
            scope.on_thread(|| run(scope, &data, database, owned.args(), out))
        })
        .await
    }
}

/// On an error, `out` is as it was.
fn run(scope: &Scope, data: &Data, database: usize, args: Args, out: &mut Replies) -> Result<()> {
    let documents = &scope.served.database(database, data.creates_documents)?.documents;
    let _frozen = (data.freezes_collections || (documents.get().is_none() && !data.is_long))
        .then(|| scope.served.freeze_collections());
    if (data.needs_transaction)(args, documents.get().is_some()) {
        return transact(scope, out, |txn, touched, out| {
            let mut keys = Keyspace::new(scope, database, Some(txn), touched)?;
            answer(out, |out| (data.handler)(&mut keys, args, out))
        });
    }
    let mut touched = Touched::new();
    let mut keys = Keyspace::new(scope, database, None, &mut touched)?;
    answer(out, |out| (data.handler)(&mut keys, args, out))?;
    tell_watchers(scope, &touched);
    Ok(())
}

/// Runs `body` as a transaction. Only the replies of the attempt that commits stay in `out`.
pub fn transact<T>(
    scope: &Scope,
    out: &mut Replies,
    mut body: impl FnMut(&mut data_bridge_kv::Transaction, &mut Touched, &mut Replies) -> Result<T>,
) -> Result<T> {
    let (start, mut touched) = (out.mark(), Touched::new());
    let result = scope.call.transaction(&scope.served.tenant, |txn| {
        out.rewind(start);
        touched.clear();
        body(txn, &mut touched, out)
    });
    match result {
        Ok(_) => tell_watchers(scope, &touched),
        Err(_) => out.rewind(start),
    }
    result
}

fn tell_watchers(scope: &Scope, touched: &Touched) {
    touched.iter().for_each(|(database, key)| scope.served.watches.touch(*database, key));
}
