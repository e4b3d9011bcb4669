//! Writers that ship, close, die, start again and take over.

use super::{DIR, TENANTS, World, states};
use crate::simulation::machine::Machine;
use data_bridge_kv::{ErrorKind, Store};
use kv_ship::internal::{Done, Job, Writer};
use kv_wal::sim::SimDisk;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

/// A writer, with the job that it has begun or that has ended.
pub struct Shipping {
    pub machine: Machine,
    writer: Writer,
    job: Option<Job>,
    done: Option<Done>,
}

impl Shipping {
    pub fn store(&self) -> &Store {
        &self.writer.replica.store
    }

    pub fn advance_job(&mut self) {
        if let Some(done) = self.done.take() {
            self.writer.finish_job(done);
        } else if let Some(job) = self.job.take() {
            self.done = Some(job.run());
        } else {
            self.job = self.writer.next_job();
        }
    }
}

impl World {
    pub(super) fn pass(&mut self, shipping: &mut Shipping) {
        self.say(format_args!("pass after {}", shipping.writer.number()));
        match shipping.writer.pass() {
            Ok(()) if !shipping.machine.is_dead() => {
                let behind = shipping.writer.behind();
                assert!(
                    !shipping.writer.has_unreadable_tenant(),
                    "{:?}",
                    shipping.writer.trouble()
                );
                for (nth, name) in TENANTS.into_iter().enumerate() {
                    if behind.contains(name) || !shipping.writer.is_whole() {
                        self.note("tenant behind");
                    } else {
                        self.pasts[nth].mark_shipped();
                    }
                }
            }
            Ok(()) => {}
            Err(error) => self.excuse(&shipping.machine, &error),
        }
    }

    /// With no faults, it ships everything in a few steps.
    pub(super) fn settle(&mut self, shipping: &mut Shipping) {
        shipping.machine.set_faults(0);
        for _ in 0..60 {
            self.clock_us.fetch_add(50_000, SeqCst);
            self.pass(shipping);
            if shipping.machine.is_dead() || shipping.writer.behind().is_empty() {
                return;
            }
            shipping.advance_job();
        }
        panic!("it stays behind: {:?}", shipping.writer.trouble());
    }

    pub(super) fn stop(&mut self, shipping: Shipping) -> SimDisk {
        self.say(format_args!("the writer ends; it was {:?}", shipping.machine.durability));
        shipping.machine.remains()
    }

    pub(super) fn close_and_start(&mut self, mut shipping: Shipping) -> Shipping {
        shipping.writer.replica.stop_writes();
        self.settle(&mut shipping);
        if shipping.machine.is_dead() || shipping.writer.close().is_err() {
            return shipping;
        }
        self.note("writer closed");
        let _ = shipping.store().clone().close();
        let disk = Some(self.stop(shipping)).filter(|_| self.rng.bool());
        self.start(disk, false)
    }

    /// Whether a restore could succeed, as the first writer has shipped every tenant once.
    fn is_whole(&mut self) -> bool {
        self.machine(None).copy.verify().is_ok_and(|report| report.since.is_some())
    }

    pub(super) fn replace(&mut self, shipping: Shipping) -> Shipping {
        if self.rng.u8(..4) == 0 && self.is_whole() {
            return self.take_over(shipping);
        }
        self.note("writer restarted");
        let disk = self.stop(shipping);
        self.start(Some(disk), false)
    }

    pub(super) fn take_over(&mut self, old: Shipping) -> Shipping {
        if !self.is_whole() {
            return old;
        }
        self.stalled.extend((!old.machine.is_dead()).then_some(old));
        self.stop_follower();
        let disk = self.follower_disk.take_if(|_| self.rng.bool());
        self.note(if disk.is_some() {
            "take-over by the follower"
        } else {
            "take-over by a new machine"
        });
        self.start(disk, true)
    }

    /// Tries until a writer runs.
    pub(super) fn start(&mut self, mut disk: Option<SimDisk>, takes_over: bool) -> Shipping {
        loop {
            match self.start_on(disk, takes_over, true) {
                Ok(shipping) => return shipping,
                Err(remains) => disk = Some(remains),
            }
            self.note("start died");
            self.deliver_late_request();
        }
    }

    pub(super) fn start_on(
        &mut self,
        disk: Option<SimDisk>,
        takes_over: bool,
        is_unlucky: bool,
    ) -> Result<Shipping, SimDisk> {
        let mut machine = if is_unlucky { self.unlucky_machine(disk) } else { self.machine(disk) };
        machine.copy.settings.takes_over = takes_over;
        let writer = match machine.copy.ship(machine.options.clone(), Path::new(DIR)) {
            Ok(writer) if !machine.is_dead() => writer,
            started => {
                started.err().inspect(|error| self.excuse(&machine, error));
                return Err(machine.remains());
            }
        };
        // Some tenants are left unopened, with whatever their logs hold.
        let mut reader = self.machine(Some(machine.disk_now()));
        reader.options = reader.options.clone().read_only(true);
        let (found, now_us) = (states(&reader.options.clone().open(DIR).unwrap()), self.now_us());
        for ((past, name), state) in self.pasts.iter_mut().zip(TENANTS).zip(&found) {
            past.go_back_to(name, state, now_us);
        }
        Ok(Shipping { machine, writer, job: None, done: None })
    }

    /// Whatever an old writer does, it must not get a pack into the history.
    pub(super) fn wake_stalled_writer(&mut self) {
        let Some(mut old) = self.stalled.pop_if(|_| self.rng.bool()) else { return };
        old.machine.set_faults(0);
        (0..3).for_each(|_| old.advance_job());
        let write = || old.store().tenant("a")?.family("stale")?.set("k", "v");
        let (written, passed) = (write(), old.writer.pass());
        if !old.machine.is_dead() {
            written.unwrap();
            assert_eq!(passed.unwrap_err().kind(), ErrorKind::ReadOnly);
            let refusal = old.store().tenant("a").unwrap().family("stale").unwrap().set("k", "w");
            let refusal = refusal.unwrap_err().to_string();
            assert!(refusal.contains("fenced") || old.machine.is_dead(), "{refusal}");
            self.note("old writer fenced");
        }
        old.machine.remains();
    }
}
