//! `dump`, `load`, `drop-tenant` and `quota`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_bridge_kv::internal::{Session, request};
use tempfile::NamedTempFile;

use crate::access::Access;
use crate::messages::{bar, counted, note, spinner};
use crate::output::{Negative, Output};
use crate::place::{Creation, check_name};

#[derive(Debug, Args)]
pub struct Dump {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// The dump's file, or - for standard output or input
    file: PathBuf,
    /// The tenant
    #[arg(long, default_value = "default", value_name = "T")]
    tenant: String,
}

#[derive(Debug, Args)]
pub struct Load {
    #[command(flatten)]
    dump: Dump,
    #[command(flatten)]
    creation: Creation,
}

#[derive(Debug, Args)]
pub struct DropTenant {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// The tenant
    #[arg(long, value_name = "T")]
    tenant: String,
}

#[derive(Debug, Args)]
pub struct Quota {
    /// The store's directory
    #[arg(value_hint = clap::ValueHint::DirPath)]
    dir: PathBuf,
    /// The most that the tenant's keys and values may take, such as 64MiB, or none
    #[arg(value_name = "SIZE|none", value_parser = parse_limit)]
    limit: Limit,
    /// The tenant
    #[arg(long, default_value = "default", value_name = "T")]
    tenant: String,
}

#[derive(Clone, Copy, Debug)]
struct Limit(Option<u64>);

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    match text {
        "none" => Ok(Limit(None)),
        _ => parse_size::parse_size(text)
            .map(|bytes| Limit(Some(bytes)))
            .map_err(|_| "write a size such as 64MiB, or none"),
    }
}

pub fn dump(access: Access, Dump { dir, file, tenant }: Dump) -> Result<()> {
    access.run(&dir, |store| {
        let (_spinner, dump) = (spinner("dumping"), request::Dump { tenant: tenant.clone() });
        if file != Path::new("-") {
            return write_file(store, dump, &file)
                .with_context(|| format!("cannot dump to {}", file.display()));
        }
        let mut output = Output::new();
        ensure!(
            !output.is_terminal,
            "a dump is not text; name a file, or send standard output to one"
        );
        store.ask_for_rows(dump, |_, bytes| output.write(bytes))?;
        output.finish()
    })
}

/// An earlier dump stays until the new one is whole and durable.
fn write_file(store: &Session, dump: request::Dump, path: &Path) -> Result<()> {
    let write = |mut file: &File| {
        store.ask_for_rows(dump, |_, bytes| -> Result<()> { Ok(file.write_all(bytes)?) })
    };
    // A pipe or a device must not be replaced.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return write(&File::create(path)?);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let dir = path.parent().unwrap_or(&path);
    let draft = NamedTempFile::new_in(dir)?;
    write(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    // Not every system can sync a directory.
    let _ = File::open(dir).and_then(|dir| dir.sync_all());
    Ok(())
}

pub fn load(
    access: Access,
    Load { dump: Dump { dir, file, tenant }, creation }: Load,
) -> Result<()> {
    check_name(&tenant)?;
    let (input, progress): (Box<dyn Read>, _) = if file == Path::new("-") {
        (Box::new(io::stdin()), spinner("loading"))
    } else {
        let opened =
            File::open(&file).with_context(|| format!("cannot open {}", file.display()))?;
        let bytes = opened.metadata()?.len();
        (Box::new(opened), bar("loading", bytes))
    };
    let (is_new_dir, mut is_empty) = (!dir.exists(), false);
    let loaded = creation.apply(access).creating().buffered().run(&dir, |store| {
        let loaded = store.ask_with_input(
            request::LoadDump { tenant: tenant.clone() },
            progress.wrap_read(input),
        );
        is_empty =
            matches!(store, Session::Own(own) if own.tenants().is_ok_and(|all| all.is_empty()));
        Ok(loaded?)
    });
    drop(progress);
    if loaded.is_err() && is_new_dir && is_empty {
        // An empty store that stays does no harm.
        let _ = fs::remove_dir_all(&dir);
    }
    loaded.map(|()| note(format!("loaded the tenant {tenant:?}")))
}

pub fn drop_tenant(access: Access, DropTenant { dir, tenant }: DropTenant) -> Result<()> {
    access.run(&dir, |store| {
        let was_there = store.ask(request::DropTenant { tenant: tenant.clone() })?;
        ensure!(was_there, Negative(format!("the store has no tenant {tenant:?}")));
        Ok(())
    })
}

pub fn quota(access: Access, Quota { dir, limit: Limit(bytes), tenant }: Quota) -> Result<()> {
    access.run(&dir, |store| {
        let (is_new, used_bytes) =
            store.ask(request::SetQuota { tenant: tenant.clone(), bytes })?;
        if is_new {
            note(format!("created the empty tenant {tenant:?}"));
        }
        if bytes.is_some_and(|bytes| used_bytes > bytes) {
            note(format!(
                "tenant {tenant:?} holds {} already, so it cannot grow",
                counted(used_bytes, "byte")
            ));
        }
        Ok(())
    })
}
