//! Decides whether a store may write to a copy, and makes it the only one that does.
//!
//! Every run begins with an empty pack, its fence. Whoever wrote the pack before can then never
//! store another, since that number is taken.

use super::writer::{Writer, fenced};
use crate::copy::Follow;
use crate::format::{BlobId, Header, Note, Object, Pack, START_AFRESH, Seen, floor_above};
use crate::read::Log;
use crate::settings::Settings;
use crate::time::written;
use data_bridge_kv::internal::{Link, Replica, Role};
use data_bridge_kv::{Error, ErrorKind, Options, Result};
use std::path::Path;

/// How often a busy writer may win the race for the next number before this one gives up.
const MOST_RACES: usize = 100;

fn conflict(message: String) -> Error {
    Error::new(ErrorKind::Conflict, message)
}

struct Start<'a> {
    log: Log,
    settings: &'a Settings,
}

impl Writer {
    /// Opens, makes or restores the store, and fences any other writer.
    pub(crate) fn start(
        (log, settings): (Log, &Settings),
        (dir, options): (Option<&Path>, Options),
    ) -> Result<Writer> {
        let exists = dir.map_or(Ok(false), |dir| Replica::exists(&options, dir))?;
        let (head, start) = (log.head()?, Start { log, settings });
        start.log.check_conditional_writes()?;
        let Some(head) = head else { return start.begin(Replica::open(options, dir, false)?) };
        let source = (start.log.clone(), settings);
        if !exists {
            start.check_vacant(&Note::default(), &head.header)?;
            return start.promote(Follow::make(source, (dir, options), head)?);
        }
        let replica = Replica::open(options, dir, false)?;
        match replica.link() {
            Some(link) if matches!(link.role, Role::Shipping | Role::Fenced) => {
                start.resume(replica, &link, head)
            }
            link => {
                // A refusal changes nothing, and one for the store's sake comes first.
                let note = Follow::admit(&start.log, link.as_ref(), &head)?;
                start.check_vacant(&note, &head.header)?;
                start.promote(Follow::resume(source, replica, head)?)
            }
        }
    }
}

impl Start<'_> {
    fn link(&self, note: &Note, role: Role) -> Link {
        note.link(role, &self.log.url, self.settings.backlog_bytes)
    }

    /// Whether a store with this note may take the place of the one that wrote `head`.
    fn check_vacant(&self, note: &Note, head: &Header) -> Result<()> {
        let url = &self.log.url;
        if head.since_us.is_none() {
            return Err(self.log.not_whole());
        }
        if head.is_closed || self.settings.takes_over || note.has_written(head) {
            return Ok(());
        }
        Err(conflict(format!(
            "the writer of {url} has not closed, and may still be running; it last shipped at {}. \
             To fence it and take its place, take over (--take-over)",
            written(head.time_us)
        )))
    }

    /// Notes which tenants and records are from before the store became the writer.
    fn inherit(replica: &Replica, note: Note) -> Result<Note> {
        // What a later recovery replays must all be the writer's own.
        replica.store.checkpoint()?;
        let census = replica.census(true)?;
        let ids = census.tenants.iter().flatten().map(|source| source.id() + 1);
        Ok(Note { inherited_below: ids.max().unwrap_or(0), start_seq: census.root_end, ..note })
    }

    /// Starts a history at a URL that has none.
    fn begin(self, replica: Replica) -> Result<Writer> {
        let link = replica.link().filter(|link| link.role != Role::Restored);
        let random = || replica.random() | 1;
        let mut note = Note { history: random(), writer: random(), ..Note::default() };
        if let Some(link) = link {
            // The first pack of an earlier try may still arrive.
            note = Note::of(&link)?;
            if note.seen.is_some() {
                return Err(conflict(format!(
                    "{} is empty, but the store has a history at {}; check the URL, or {START_AFRESH}",
                    self.log.url, link.url
                )));
            }
        }
        if self.settings.takes_over {
            tracing::warn!(
                url = self.log.url,
                "there is nothing to take over, so a new history begins"
            );
        }
        let note = Start::inherit(&replica, note)?;
        let now_us = replica.now_us();
        let first = Header {
            history: note.history,
            time_us: now_us,
            directory_us: now_us,
            since_us: (note.inherited_below == 0).then_some(now_us),
            high_water: replica.highest_number(),
            ..Header::default()
        };
        let mut claim = Claim::new(&self, &replica, note, Role::Shipping);
        let fence = claim.try_once(first)?.ok_or_else(|| self.rival())?;
        let note = claim.confirm(&fence)?;
        Writer::after(fence, (self.log, self.settings), (replica, note), false)
    }

    fn rival(&self) -> Error {
        conflict(format!("another writer is starting at {} too; try again", self.log.url))
    }

    /// Goes on with the store's own history.
    fn resume(self, replica: Replica, link: &Link, head: Pack) -> Result<Writer> {
        let note = Note::of(link)?;
        let is_settled = link.is_settled && note.seen == Some(Seen::of(&head));
        let admit = |note: &Note, head: &Header| {
            note.check_copy(&self.log.url, head)?;
            if link.role == Role::Fenced || head.writer != note.writer {
                // From now on it refuses writes, however it is opened.
                replica.save_link(self.link(note, Role::Fenced))?;
                return Err(fenced(&self.log.url));
            }
            note.has_written(head).then_some(()).ok_or_else(|| {
                conflict(format!(
                    "the store is stale: it is an older copy of the one that ships to {}; \
                     give an empty directory to restore into",
                    self.log.url
                ))
            })
        };
        let mut claim = Claim::new(&self, &replica, note, Role::Shipping);
        claim.shipped_seq = link.shipped_seq;
        let fence = claim.race(head, admit, |_| {})?;
        let note = claim.confirm(&fence)?;
        Writer::after(fence, (self.log, self.settings), (replica, note), is_settled)
    }

    /// Makes a follower the writer. It takes no writes before it has all that the old one shipped.
    fn promote(self, mut follow: Follow) -> Result<Writer> {
        let (replica, mut note) = (follow.replica.clone(), follow.note.clone());
        if note.writer == 0 {
            note.writer = replica.random() | 1;
        }
        let admit = |note: &Note, head: &Header| {
            note.check_copy(&self.log.url, head).and_then(|()| self.check_vacant(note, head))
        };
        let mut claim = Claim::new(&self, &replica, note, Role::Following);
        let fence = claim.race(self.log.existing_head()?, admit, |header| {
            header.high_water =
                floor_above(header.high_water, replica.now_us()).max(replica.highest_number());
            header.shared_seq = 0;
        })?;
        let note = claim.confirm(&fence)?;
        follow.catch_up_to(fence.clone())?;
        replica.raise_floor(fence.header.high_water)?;
        let note = Start::inherit(&replica, note)?;
        replica.save_link(self.link(&note, Role::Shipping))?;
        let writer = Writer::after(fence, (self.log, self.settings), (replica, note), true)?;
        for tenant in writer.behind() {
            tracing::warn!(
                tenant,
                "the old writer still owed a snapshot, so later changes are lost"
            );
        }
        Ok(writer)
    }
}

/// One run's tries to store its fence.
struct Claim<'a> {
    start: &'a Start<'a>,
    replica: &'a Replica,
    note: Note,
    role: Role,
    shipped_seq: u64,
    run: u64,
}

impl<'a> Claim<'a> {
    fn new(start: &'a Start<'a>, replica: &'a Replica, note: Note, role: Role) -> Claim<'a> {
        Claim { start, replica, note, role, shipped_seq: 0, run: replica.random() }
    }

    fn save(&self) -> Result<()> {
        let link = self.start.link(&self.note, self.role);
        self.replica.save_link(Link { shipped_seq: self.shipped_seq, ..link })
    }

    /// `None` if the number is taken.
    fn try_once(&mut self, header: Header) -> Result<Option<Pack>> {
        let (number, run) = (header.number, self.run);
        self.note.intents.retain(|intent| intent.0 != run);
        self.note.intents.push((run, number));
        self.save()?;
        let open_blob = BlobId { fence: number, count: 0 };
        let header = Header { writer: self.note.writer, run, open_blob, ..header };
        let (pack, bytes) = Pack::seal_empty(header);
        Ok(self.start.log.create(Object::Pack(number), &bytes)?.then_some(pack))
    }

    /// Tries the number after `head`, and after each pack that gets there first.
    fn race(
        &mut self,
        mut head: Pack,
        admit: impl Fn(&Note, &Header) -> Result<()>,
        adjust: impl Fn(&mut Header),
    ) -> Result<Pack> {
        for _ in 0..MOST_RACES {
            admit(&self.note, &head.header)?;
            let mut header = head.next_header(self.replica.now_us());
            header.fences.extend((!head.header.is_closed).then_some(header.number));
            adjust(&mut header);
            match self.try_once(header)? {
                Some(fence) => return Ok(fence),
                None => head = self.start.log.pack(head.header.number + 1)?,
            }
        }
        Err(self.start.rival())
    }

    /// A run that stalled for longer than the retention may have got a number that was deleted.
    fn confirm(mut self, fence: &Pack) -> Result<Note> {
        if self.start.log.newest_number()? > Some(fence.header.number) {
            return Err(self.start.rival());
        }
        self.note.seen = Some(Seen::of(fence));
        self.save().map(|()| self.note)
    }
}
