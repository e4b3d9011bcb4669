//! The simulated directories: the names that lookups see, those that the medium holds, and the
//! changes between the two. A rename is atomic, and changes to one name reach the medium in order.
//! Nothing else is promised until the directory is synced.

use super::luck::Luck;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

pub(super) type Inode = u64;
type Dirs = BTreeMap<Inode, BTreeMap<OsString, Inode>>;

const ROOT: Inode = 0;

#[derive(Clone)]
struct Edit {
    dir: Inode,
    name: OsString,
    before: Option<Inode>,
    after: Option<Inode>,
}

/// Edits that happen together or not at all.
type Change = Vec<Edit>;

fn apply(dirs: &mut Dirs, change: &Change) {
    for edit in change {
        let names = dirs.entry(edit.dir).or_default();
        match edit.after {
            Some(inode) => names.insert(edit.name.clone(), inode),
            None => names.remove(&edit.name),
        };
    }
}

#[derive(Clone)]
pub(super) struct Tree {
    cached: Dirs,
    durable: Dirs,
    /// Oldest first.
    unsynced: Vec<Change>,
    last_inode: Inode,
}

impl Tree {
    pub fn new() -> Tree {
        let dirs = Dirs::from([(ROOT, BTreeMap::new())]);
        Tree { cached: dirs.clone(), durable: dirs, unsynced: Vec::new(), last_inode: ROOT }
    }

    fn names(&self, dir: Inode) -> io::Result<&BTreeMap<OsString, Inode>> {
        self.cached.get(&dir).ok_or_else(|| ErrorKind::NotADirectory.into())
    }

    pub fn find(&self, path: &Path) -> io::Result<Inode> {
        path.components().try_fold(ROOT, |dir, part| match part {
            Component::Normal(name) => {
                self.names(dir)?.get(name).copied().ok_or_else(|| ErrorKind::NotFound.into())
            }
            _ => Ok(dir),
        })
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.names(self.find(path)?)?.keys().cloned().collect())
    }

    /// Everything that has a name, sorted.
    pub fn walk(&self) -> BTreeMap<PathBuf, Inode> {
        let (mut found, mut unvisited) = (BTreeMap::new(), vec![(PathBuf::from("/"), ROOT)]);
        while let Some((path, inode)) = unvisited.pop() {
            let children = self.cached.get(&inode).into_iter().flatten();
            unvisited.extend(children.map(|(name, child)| (path.join(name), *child)));
            found.insert(path, inode);
        }
        found
    }

    fn edit(&self, path: &Path, after: Option<Inode>) -> io::Result<Edit> {
        let name: &OsStr = path.file_name().ok_or(ErrorKind::AlreadyExists)?;
        let dir = self.find(path.parent().unwrap_or(path))?;
        let before = self.names(dir)?.get(name).copied();
        Ok(Edit { dir, name: name.to_owned(), before, after })
    }

    fn make(&mut self, change: Change) {
        apply(&mut self.cached, &change);
        self.unsynced.push(change);
    }

    pub fn add(&mut self, path: &Path, is_dir: bool) -> io::Result<Inode> {
        let inode = self.last_inode + 1;
        let edit = self.edit(path, Some(inode))?;
        if edit.before.is_some() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.last_inode = inode;
        if is_dir {
            self.cached.insert(inode, BTreeMap::new());
            self.durable.insert(inode, BTreeMap::new());
        }
        self.make(vec![edit]);
        Ok(inode)
    }

    fn check_empty(&self, inode: Inode) -> io::Result<()> {
        match self.names(inode) {
            Ok(names) if !names.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            _ => Ok(()),
        }
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.check_empty(self.find(path)?)?;
        self.make(vec![self.edit(path, None)?]);
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let moved = self.find(from)?;
        let arrival = self.edit(to, Some(moved))?;
        if let Some(replaced) = arrival.before.filter(|replaced| *replaced != moved) {
            match (self.names(moved), self.names(replaced)) {
                (Ok(_), Err(error)) => return Err(error),
                (Err(_), Ok(_)) => return Err(ErrorKind::IsADirectory.into()),
                _ => self.check_empty(replaced)?,
            }
        }
        self.make(vec![self.edit(from, None)?, arrival]);
        Ok(())
    }

    pub fn sync(&mut self, path: &Path) -> io::Result<()> {
        let dir = self.find(path)?;
        // A rename from elsewhere brings along the earlier changes to its other name.
        let (mut names, mut due) = (BTreeSet::new(), Vec::new());
        for index in (0..self.unsynced.len()).rev() {
            let key = |edit: &Edit| (edit.dir, edit.name.clone());
            let edits = &self.unsynced[index];
            if edits.iter().any(|edit| edit.dir == dir || names.contains(&key(edit))) {
                names.extend(edits.iter().map(key));
                due.push(self.unsynced.remove(index));
            }
        }
        due.iter().rev().for_each(|change| apply(&mut self.durable, change));
        Ok(())
    }

    pub fn after_power_loss(&self, luck: &mut Luck) -> Tree {
        let mut dirs = self.durable.clone();
        for change in &self.unsynced {
            let now = |edit: &Edit| dirs.get(&edit.dir)?.get(&edit.name).copied();
            if change.iter().all(|edit| now(edit) == edit.before) && luck.keeps() {
                apply(&mut dirs, change);
            }
        }
        Tree { cached: dirs.clone(), durable: dirs, unsynced: Vec::new(), ..*self }
    }

    /// Forgets the directories that no crash could bring back, and gives the inodes that remain.
    pub fn prune(&mut self) -> BTreeSet<Inode> {
        let edits = self.unsynced.iter().flatten();
        let mut unvisited = Vec::from_iter(edits.filter_map(|edit| edit.after).chain([ROOT]));
        let mut reachable = BTreeSet::new();
        while let Some(inode) = unvisited.pop() {
            if reachable.insert(inode) {
                unvisited.extend(self.durable.get(&inode).into_iter().flat_map(BTreeMap::values));
            }
        }
        self.cached.retain(|dir, _| reachable.contains(dir));
        self.durable.retain(|dir, _| reachable.contains(dir));
        self.unsynced.retain(|change| change.iter().any(|edit| reachable.contains(&edit.dir)));
        reachable
    }
}
