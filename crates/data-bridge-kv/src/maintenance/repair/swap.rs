//! Puts the rebuilt volumes in place of the damaged ones, which it keeps.
//!
//! They are made in `REPAIR.new/new`, and until that directory is renamed to `REPAIR` the store is
//! untouched. From then on the store does not open, and each step can be repeated, so the next
//! repair finishes what this one began. The last step renames `REPAIR` to `damaged-N`.

use super::remains::names_in;
use crate::engine::Directory;
use crate::engine::disk::directory::{REPAIR, STORE};
use crate::maintenance::report::{Damage, RepairReport};
use crate::model::{Error, Result};
use std::path::{Path, PathBuf};

const REPORT: &str = "report.txt";
const NEW: &str = "new";
const LABELS: [&str; 2] = ["damaged: ", "lost: "];
const MAX_REPORT_BYTES: u64 = 256 << 20;

pub(super) struct Swap<'a>(pub &'a Directory);

impl Swap<'_> {
    fn draft(&self) -> PathBuf {
        self.0.path.join(format!("{REPAIR}.new"))
    }

    fn store_at(&self, path: PathBuf) -> Directory {
        Directory::at(self.0.fs.clone(), path)
    }

    fn exists(&self, path: &Path) -> Result<bool> {
        let names = names_in(self.0, path.parent().unwrap_or(path))?;
        Ok(names.iter().any(|name| Some(&**name) == path.file_name()))
    }

    /// Where the new volumes go.
    pub fn staging(&self) -> Directory {
        self.store_at(self.draft().join(NEW))
    }

    pub fn discard(&self) -> Result<()> {
        if self.exists(&self.draft())? { self.0.remove_dir(&self.draft()) } else { Ok(()) }
    }

    pub fn commit(&self, report: &RepairReport) -> Result<()> {
        let lists = LABELS.iter().zip([&report.damage, &report.lost]);
        let lines =
            lists.flat_map(|(label, list)| list.iter().map(move |it| format!("{label}{it}\n")));
        let (text, path) = (String::from_iter(lines), self.draft().join(REPORT));
        let written = self.0.fs.create(&path).and_then(|file| {
            file.write_at(0, text.as_bytes())?;
            file.sync()
        });
        written.map_err(Error::io("write", &path))?;
        self.0.sync(&self.draft())?;
        self.rename(&self.draft(), &self.0.path.join(REPAIR))
    }

    /// The report of a repair that was committed and then interrupted, if there is one.
    pub fn interrupted(&self) -> Result<Option<RepairReport>> {
        let dir = self.0.path.join(REPAIR);
        if !self.exists(&dir)? {
            return Ok(None);
        }
        self.0.sync(&self.0.path)?;
        let path = dir.join(REPORT);
        let read = self.0.fs.open(&path).and_then(|file| {
            let mut bytes = vec![0; file.size()?.min(MAX_REPORT_BYTES) as usize];
            file.read_at(0, &mut bytes).map(|()| bytes)
        });
        let text = String::from_utf8_lossy(&read.map_err(Error::io("read", &path))?).into_owned();
        let list =
            |label| text.lines().filter_map(|it| it.strip_prefix(label)).map(Damage::new).collect();
        let [damage, lost] = LABELS.map(list);
        Ok(Some(RepairReport { damage, lost, ..RepairReport::default() }))
    }

    /// Gives the directory that keeps the originals.
    pub fn finish(&self) -> Result<PathBuf> {
        let (live, kept) = (self.0, self.store_at(self.0.path.join(REPAIR)));
        let new = self.store_at(kept.path.join(NEW));
        let places = |of: &dyn Fn(&Directory) -> PathBuf| [&new, live, &kept].map(of);
        if self.exists(&new.tenants())? {
            live.create_dir(&live.tenants())?;
            live.create_dir(&kept.tenants())?;
            for id in new.tenant_ids()? {
                self.replace(places(&|store| store.tenant_volume(id)))?;
            }
            // Whoever was interrupted may not have synced its last rename.
            live.sync(&live.tenants())?;
        }
        self.replace(places(&Directory::root_volume))?;
        self.replace(places(&|store| store.path.join(STORE)))?;
        live.sync(&live.path)?;
        live.remove_dir(&new.path)?;
        let names = names_in(live, &live.path)?;
        let mut free = (1..).map(|number| format!("damaged-{number}"));
        let name =
            free.find(|name| !names.iter().any(|taken| taken == &**name)).unwrap_or_default();
        let originals = live.path.join(name);
        self.rename(&kept.path, &originals).map(|()| originals)
    }

    fn replace(&self, [new, live, kept]: [PathBuf; 3]) -> Result<()> {
        if !self.exists(&new)? {
            return Ok(());
        }
        if self.exists(&live)? {
            self.rename(&live, &kept)?;
        }
        self.rename(&new, &live)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.0.fs.rename(from, to).map_err(Error::io("rename", from))?;
        [to, from].iter().filter_map(|path| path.parent()).try_for_each(|dir| self.0.sync(dir))
    }
}
