//! The steps that change no tenant's contents: background work, backups, snapshots and full disks.

use super::{Alive, Doomed, Process, World};
use crate::history::Crash;
use crate::model::{Answer, live};
use crate::perform::scanned;
use crate::step::TENANTS;
use crate::support::tick;
use crate::tally::Event;
use crate::{LAYOUTS, pick};
use data_bridge_kv::{ErrorKind, Store, VolumeState, internal};
use std::sync::atomic::Ordering::Relaxed;

impl World {
    pub(super) fn upkeep(&mut self, process: &mut Process, store: &Store) -> Alive {
        let (label, outcome) = match self.rng.u8(..26) {
            22.. => return self.follow(process, store),
            18..=20 => return self.collect(process, store),
            8 => return self.resume(process, store),
            // Another program fills the disk.
            9 if self.rng.bool() => {
                let free_bytes = pick(&mut self.rng, &[0, 0, 0, 20_000, 100_000, 500_000]);
                self.note(format_args!("the disk has {free_bytes} bytes left"));
                process.disk.set_capacity(Some(process.disk.used_bytes() + free_bytes));
                process.watcher.lock().faults += 1;
                return Ok(());
            }
            0 => ("sync", store.sync()),
            1 | 2 | 21 => ("checkpoint", store.checkpoint()),
            3 | 4 => {
                self.clock_s.fetch_add(self.rng.u64(..3), Relaxed);
                tick(store);
                let faultless = process.watcher.lock().faults == 0;
                self.conclude(process, "background", Ok(()))?;
                // One tick is all that `Buffered` may take to reach the disk.
                if faultless {
                    self.mark_synced();
                }
                return Ok(());
            }
            5 => return self.use_snapshot(process, store),
            6 if self.rng.bool() => return self.back_up(process, store),
            6 => return self.conclude(process, "compaction", store.compact()).map(drop),
            // A compaction that is left unfinished, so that writes and checkpoints overlap it.
            7 => {
                let tenant = store.existing_tenant(pick(&mut self.rng, &TENANTS));
                let step = |tenant| internal::compact_step(&tenant, self.rng.u64(1..2000));
                let stepped = tenant.and_then(|tenant| tenant.map(step).transpose());
                return self.conclude(process, "compaction", stepped).map(drop);
            }
            _ => {
                return self
                    .conclude(process, "background", Ok(internal::run_job(store)))
                    .map(drop);
            }
        };
        if self.conclude(process, label, outcome)?.is_some() {
            self.mark_synced();
        }
        Ok(())
    }

    /// Takes a few steps of collection. A round is often left unfinished, so that writes and
    /// checkpoints overlap it.
    fn collect(&mut self, process: &mut Process, store: &Store) -> Alive {
        let files = || {
            let watch = process.watcher.lock();
            (watch.value_files_made, watch.value_files_removed, watch.value_files_punched)
        };
        let name = pick(&mut self.rng, &[TENANTS[0], TENANTS[0], TENANTS[1]]);
        // With so little space it gives parts of files back, and cannot move the largest values.
        let is_cramped = self.rng.u8(..3) == 0;
        if is_cramped {
            let free_bytes = pick(&mut self.rng, &[80_000, 160_000]);
            process.disk.set_capacity(Some(process.disk.used_bytes() + free_bytes));
            process.watcher.lock().faults += 1;
        }
        for _ in 0..self.rng.u8(1..4) {
            let (before, bytes) = (files(), pick(&mut self.rng, &[1, 2000, 20_000, 1 << 20]));
            let step = |tenant| internal::collect_step(&tenant, bytes);
            let stepped = store.existing_tenant(name).and_then(|it| it.map(step).transpose());
            self.tally.count(Event::ValuesMoved, files().0 - before.0);
            self.tally.count(Event::FileCollected, files().1 - before.1);
            self.tally.count(Event::FilePunched, files().2 - before.2);
            self.conclude(process, "collection", stepped)?;
        }
        if is_cramped {
            process.disk.set_capacity(None);
        }
        Ok(())
    }

    /// Takes every cause of a fault away for one tick. Only a failed log may outlast that.
    pub(super) fn resume(&mut self, process: &mut Process, store: &Store) -> Alive {
        let states = || {
            let stats = store.stats().unwrap();
            let volumes = stats.tenants.into_iter().map(|tenant| tenant.volume).chain([stats.root]);
            Vec::from_iter(volumes.map(|volume| (volume.state, volume.reason.unwrap_or_default())))
        };
        let fault_odds = std::mem::take(&mut process.watcher.lock().fault_odds);
        let before = states();
        process.disk.set_capacity(None);
        // A job that was queued before the cause was gone may have failed since.
        (0..2).for_each(|_| tick(store));
        for ((was, _), (is, reason)) in before.into_iter().zip(states()) {
            let log_failed = is == VolumeState::Failed && reason.contains(".log: ");
            assert!(is == VolumeState::Writable || log_failed, "a volume is {is:?}: {reason}");
            self.tally.resumed += u64::from(was != is && is == VolumeState::Writable);
        }
        process.watcher.lock().fault_odds = fault_odds;
        self.conclude(process, "resuming", Ok(())).map(drop)
    }

    /// A backup must either not open, or hold exactly what the store did.
    fn back_up(&mut self, process: &mut Process, store: &Store) -> Alive {
        let dir = format!("/backups/{}", self.rng.u64(..));
        let outcome = store.backup_as(&dir, pick(&mut self.rng, &LAYOUTS));
        let mut disks =
            Vec::from_iter(process.watcher.take_wrecks().into_iter().map(|w| (w.disk, false)));
        disks.push((process.disk.after_power_loss(self.rng.u64(..)), outcome.is_ok()));
        for (disk, finished) in disks {
            *self.tally.crashes.entry("backup").or_default() += 1;
            match self.options(&disk).create(false).open(&dir) {
                Ok(copy) => drop(self.identify(&Doomed(copy, disk).0, Crash::Kill)),
                Err(error) => assert!(!finished, "a backup did not open: {error:?}"),
            }
        }
        self.conclude(process, "backup", outcome).map(drop)
    }

    /// Checks the snapshot that is open, or opens one.
    fn use_snapshot(&mut self, process: &mut Process, store: &Store) -> Alive {
        if let Some((snapshot, _, family, expected)) = process.snapshot.take() {
            let found = scanned(snapshot.iter(&family)).map(Answer::Rows);
            if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::SnapshotLost) {
                return Ok(());
            }
            let found = self.conclude(process, "read", found)?;
            assert!(found.is_none_or(|found| found == expected), "a snapshot changed");
            return Ok(());
        }
        let index = self.rng.usize(..TENANTS.len());
        let history = &self.histories[index];
        let contents = history.current.as_ref().filter(|_| !history.unreadable);
        let Some((name, rows)) = contents.and_then(|c| c.families.first_key_value()) else {
            return Ok(());
        };
        let expected = live(rows, self.now_s()).map(|(k, row)| (*k, row.value.clone())).collect();
        let opened = store.tenant(TENANTS[index]).and_then(|tenant| {
            Ok((tenant.snapshot()?, index, tenant.family(name)?, Answer::Rows(expected)))
        });
        process.snapshot = self.conclude(process, "read", opened)?;
        Ok(())
    }
}
