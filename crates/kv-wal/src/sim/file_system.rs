//! The simulated disk as the code under test sees it: a file system, files, mappings and locks.

use super::call::{Fault, Op};
use super::contents::{BLOCK_BYTES, SECTOR_BYTES};
use super::disk::{SimDisk, State};
use super::luck::Luck;
use super::tree::Inode;
use crate::fs::{File, Fs, Mapping};
use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

impl Fs for SimDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut state = self.begin(Op::Create, path)?;
        let inode = state.find_or_create(path)?;
        state.file(inode)?.resize(0);
        Ok(self.handle(&mut state, inode, path, false))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open_as(Op::Open, path, false)
    }

    fn open_to_read(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open_as(Op::OpenToRead, path, false)
    }

    fn open_for_synced_appends(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.open_as(Op::Open, path, true)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.begin(Op::CreateDir, path)?.tree.add(path, true).map(drop)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.begin(Op::List, path)?.tree.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.begin(Op::Rename, from)?.tree.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(Op::Remove, path)?;
        let inode = state.tree.find(path)?;
        state.file(inode)?;
        state.tree.remove(path)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        let mut names = self.list(path)?;
        // A real directory gives its names in no useful order.
        self.state().rng.shuffle(&mut names);
        for child in names.into_iter().map(|name| path.join(name)) {
            let is_dir = self.state().tree.list(&child).is_ok();
            if is_dir { self.remove_dir_all(&child) } else { self.remove_file(&child) }?;
        }
        self.begin(Op::Remove, path)?.tree.remove(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(Op::SyncDir, path)?;
        state.tree.sync(path)?;
        state.forget_unreachable();
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        let mut state = self.begin(Op::Lock, path)?;
        let inode = state.find_or_create(path)?;
        if state.locks.contains_key(&inode) {
            return Ok(None);
        }
        state.locks.insert(inode, 0);
        Ok(Some(Box::new(Lock { disk: self.clone(), inode })))
    }

    fn share(&self, path: &Path) -> io::Result<Option<Box<dyn Debug + Send + Sync>>> {
        let mut state = self.begin(Op::Share, path)?;
        let inode = state.tree.find(path)?;
        if state.locks.get(&inode) == Some(&0) {
            return Ok(None);
        }
        *state.locks.entry(inode).or_default() += 1;
        Ok(Some(Box::new(Lock { disk: self.clone(), inode })))
    }

    fn is_shared(&self, path: &Path) -> bool {
        let state = self.state();
        state.tree.find(path).is_ok_and(|inode| state.locks.contains_key(&inode))
    }

    fn available_bytes(&self, _: &Path) -> Option<u64> {
        let state = self.state();
        state.capacity_bytes.map(|_| (state.free_blocks() * BLOCK_BYTES) as u64)
    }

    fn random(&self) -> u64 {
        self.state().rng.u64(..)
    }
}

#[derive(Debug)]
struct Handle {
    disk: SimDisk,
    inode: Inode,
    path: PathBuf,
    /// Whether a write zeroes the rest of its last block, as direct I/O would.
    pads: bool,
}

impl SimDisk {
    fn open_as(&self, op: Op, path: &Path, pads: bool) -> io::Result<Arc<dyn File>> {
        let mut state = self.begin(op, path)?;
        let inode = state.tree.find(path)?;
        state.file(inode)?;
        Ok(self.handle(&mut state, inode, path, pads))
    }

    fn handle(&self, state: &mut State, inode: Inode, path: &Path, pads: bool) -> Arc<Handle> {
        *state.handles.entry(inode).or_default() += 1;
        Arc::new(Handle { disk: self.clone(), inode, path: path.to_owned(), pads })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let handles = &mut self.disk.state().handles;
        if let Some(count @ 2..) = handles.remove(&self.inode) {
            handles.insert(self.inode, count - 1);
        }
    }
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.begin(Op::Size, &self.path)?.file(self.inode)?.size())
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.disk.begin(Op::Read, &self.path)?.file(self.inode)?.read(offset, out)
    }

    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let fault = self.disk.ask(Op::Write, &self.path);
        let mut state = self.disk.state();
        let mut tried = data.len();
        if fault.is_some() {
            let sector = (offset as usize + state.rng.usize(..=data.len() * 2)) / SECTOR_BYTES;
            tried = tried.min((sector * SECTOR_BYTES).saturating_sub(offset as usize));
        }
        let free_blocks = state.free_blocks();
        let file = state.file(self.inode)?;
        let written = file.room(offset, tried, free_blocks);
        let end = offset as usize + written;
        if self.pads && written == data.len() {
            let padding = &[0; BLOCK_BYTES][..end.next_multiple_of(BLOCK_BYTES) - end];
            file.write(offset, &[data, padding].concat());
        } else {
            file.write(offset, &data[..written]);
        }
        fault.or((written < data.len()).then_some(Fault::Full)).map_or(Ok(()), |f| Err(f.into()))
    }

    fn resize(&self, bytes: u64) -> io::Result<()> {
        self.disk.begin(Op::Resize, &self.path)?.file(self.inode)?.resize(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let fault = self.disk.ask(Op::Sync, &self.path);
        let mut state = self.disk.state();
        let Some(fault) = fault else { return state.file(self.inode).map(|file| file.sync()) };
        let mut luck = Luck::draw(&mut state.rng);
        state.file(self.inode)?.fail_sync(&mut luck);
        Err(fault.into())
    }

    fn reserve(&self, bytes: u64) -> io::Result<bool> {
        let mut state = self.disk.begin(Op::Reserve, &self.path)?;
        if !state.mappable {
            return Ok(false);
        }
        let free_blocks = state.free_blocks();
        let file = state.file(self.inode)?;
        let room = file.room(0, bytes as usize, free_blocks) as u64;
        file.reserve(room);
        if room < bytes { Err(Fault::Full.into()) } else { Ok(true) }
    }

    fn hold_space(&self, bytes: u64) -> io::Result<()> {
        let op = if bytes == 0 { Op::Resize } else { Op::Reserve };
        let mut state = self.disk.begin(op, &self.path)?;
        let (free_blocks, wanted) = (state.free_blocks(), (bytes as usize).div_ceil(BLOCK_BYTES));
        let held = &mut state.file(self.inode)?.held_blocks;
        *held = if bytes == 0 { 0 } else { wanted.clamp(*held, held.saturating_add(free_blocks)) };
        if *held < wanted { Err(Fault::Full.into()) } else { Ok(()) }
    }

    fn punch(&self, bytes: Range<u64>) -> io::Result<()> {
        self.disk.begin(Op::Punch, &self.path)?.file(self.inode)?.punch(bytes);
        Ok(())
    }

    fn map(&self, bytes: usize) -> Option<Box<dyn Mapping>> {
        let mut state = self.disk.state();
        if !state.mappable {
            return None;
        }
        let file = self.disk.handle(&mut state, self.inode, &self.path, false);
        Some(Box::new(Mapped { file, bytes }))
    }
}

#[derive(Debug)]
struct Mapped {
    file: Arc<Handle>,
    bytes: usize,
}

impl Mapping for Mapped {
    fn write_at(&mut self, offset: usize, data: &[u8]) {
        assert!(offset + data.len() <= self.bytes, "a store past the end of a mapping");
        let Handle { disk, inode, path, .. } = &*self.file;
        disk.ask(Op::Store, path);
        if let Ok(file) = disk.state().file(*inode) {
            file.write(offset as u64, data);
        }
    }
}

#[derive(Debug)]
struct Lock {
    disk: SimDisk,
    inode: Inode,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let locks = &mut self.disk.state().locks;
        if let Some(count @ 2..) = locks.remove(&self.inode) {
            locks.insert(self.inode, count - 1);
        }
    }
}
