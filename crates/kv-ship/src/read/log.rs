//! The packs and blobs of one copy. Whatever is read through here has had its checksum checked.

use crate::format::{BLOBS, BlobId, Extent, LOG, Object, Pack, Page, Tail, checksum, encode};
use crate::objects::{Found, MARKER, Objects, Part, Pending};
use bytes::Bytes;
use data_bridge_kv::{Error, ErrorKind, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const MARKER_TEXT: &[u8] =
    b"This is a copy of a data-bridge-kv store. Check it with dbkv verify, and remove nothing by hand.\n";
/// It holds the header, and the whole index too if few tenants were busy.
const TAIL_BYTES: u64 = 4 << 10;
/// Extents that are closer than this are read in one request. Neither that, nor all the gaps of
/// one fetch together, take more than [`REQUEST_BYTES`].
const GAP_BYTES: u64 = 8 << 10;
const REQUEST_BYTES: u64 = 4 << 20;

/// What ends a blob, so that its unused bytes can be checked too.
pub fn trailer_of(id: BlobId, body: &[u8]) -> [u8; 8] {
    checksum(&encode(&(id, checksum(body)))).to_le_bytes()
}

#[derive(Clone)]
pub struct Log {
    pub objects: Arc<dyn Objects>,
    pub url: String,
}

impl Log {
    pub fn fault(&self, name: &str, what: &str) -> Error {
        let message = format!("{}/{name} {what}", self.url.trim_end_matches('/'));
        Error::new(ErrorKind::Corrupt, message)
    }

    pub fn missing(&self, object: Object) -> Error {
        self.fault(&object.name(), "is missing")
    }

    pub fn damaged(&self, object: Object) -> Error {
        self.fault(&object.name(), "is cut short or altered")
    }

    pub fn read(&self, name: String, part: Part) -> Result<Option<Found>> {
        Ok(self.objects.start_reading(vec![(name, part)])()?.pop().flatten())
    }

    /// The objects in a folder, with their sizes.
    pub fn list(&self, folder: &str) -> Result<BTreeMap<Object, u64>> {
        let objects = self.objects.list(folder)?.objects.into_iter();
        Ok(objects.filter_map(|(name, bytes)| Some((Object::named(&name)?, bytes))).collect())
    }

    /// The folders of packs, oldest first.
    pub fn folders(&self) -> Result<Vec<String>> {
        let mut folders = self.objects.list(LOG)?.folders;
        folders.sort();
        Ok(folders)
    }

    pub fn newest_number(&self) -> Result<Option<u64>> {
        for folder in self.folders()?.iter().rev() {
            if let Some((Object::Pack(number), _)) = self.list(folder)?.pop_last() {
                return Ok(Some(number));
            }
        }
        Ok(None)
    }

    /// The newest pack. `None` if nothing has been shipped here.
    pub fn head(&self) -> Result<Option<Pack>> {
        let mut newest = self.newest_number()?;
        if newest.is_none() && !self.list(BLOBS)?.is_empty() {
            // A writer may have begun between the two listings.
            newest = Some(self.newest_number()?.ok_or_else(|| self.fault(LOG, "is missing"))?);
        }
        newest.map(|number| self.pack(number)).transpose()
    }

    pub fn no_store(&self) -> Error {
        let message = format!("{} holds no store; check the URL, or ship one there", self.url);
        Error::new(ErrorKind::NotFound, message)
    }

    pub fn not_whole(&self) -> Error {
        let url = &self.url;
        let message = format!("{url} does not hold the whole store yet; let its writer finish");
        Error::new(ErrorKind::NotFound, message)
    }

    pub fn existing_head(&self) -> Result<Pack> {
        self.head()?.ok_or_else(|| self.no_store())
    }

    pub fn find_pack(&self, number: u64) -> Result<Option<Pack>> {
        let tail = self.read(Object::Pack(number).name(), Part::Tail(TAIL_BYTES))?;
        tail.map(|tail| self.pack_in(number, &tail)).transpose()
    }

    pub fn pack(&self, number: u64) -> Result<Pack> {
        self.find_pack(number)?.ok_or_else(|| self.missing(Object::Pack(number)))
    }

    /// Reads their headers side by side.
    pub fn packs(&self, numbers: impl Iterator<Item = u64> + Clone) -> Result<Vec<Pack>> {
        let tail_of = |number| (Object::Pack(number).name(), Part::Tail(TAIL_BYTES));
        let tails = self.objects.start_reading(numbers.clone().map(tail_of).collect())()?;
        let pack = |(number, tail): (u64, Option<Found>)| {
            self.pack_in(number, &tail.ok_or_else(|| self.missing(Object::Pack(number)))?)
        };
        numbers.zip(tails).map(pack).collect()
    }

    pub fn pack_in(&self, number: u64, tail: &Found) -> Result<Pack> {
        let object = Object::Pack(number);
        let mut found = Pack::from_tail(number, &tail.bytes, tail.size_bytes);
        if let Tail::Longer(bytes) = found {
            let tail = self.read(object.name(), Part::Tail(bytes))?;
            let tail = tail.ok_or_else(|| self.missing(object))?;
            found = Pack::from_tail(number, &tail.bytes, tail.size_bytes);
        }
        match found {
            Tail::Pack(pack) => Ok(*pack),
            Tail::NewerFormat(version) => {
                let url = &self.url;
                let message = format!("{url} has format {version}, which needs a newer release");
                Err(Error::new(ErrorKind::UnsupportedFormat, message))
            }
            Tail::Longer(_) | Tail::Damaged => Err(self.damaged(object)),
        }
    }

    /// The last pack whose events are all at or before `time_us`, or else the oldest directory.
    pub fn last_pack_at(&self, head: &Pack, time_us: u64) -> Result<Pack> {
        if head.header.time_us <= time_us {
            return Ok(head.clone());
        }
        let (mut early, mut late) = (self.pack(head.header.horizon.directory)?, head.header.number);
        while late - early.header.number > 1 {
            let middle = self.pack(early.header.number.midpoint(late))?;
            match middle.header.time_us <= time_us {
                true => early = middle,
                false => late = middle.header.number,
            }
        }
        Ok(early)
    }

    /// The stored pages of each pack, or only those that could have the tenant `only`.
    pub fn stored_pages(
        &self,
        packs: &[Pack],
        only: Option<&str>,
    ) -> Result<Vec<Vec<(Extent, Bytes)>>> {
        let at_hand = |pack: &Pack, extent: &Extent| {
            let (bytes, start) = &pack.body_end;
            extent.within(bytes, *start).map(|range| bytes.slice(range))
        };
        let pages = Vec::from_iter(packs.iter().map(|pack| {
            Vec::from_iter(pack.header.pages_for(only).map(|it| (it, at_hand(pack, &it))))
        }));
        let absent = pages.iter().flatten().filter(|(_, bytes)| bytes.is_none());
        let mut fetched = self.start_fetching(absent.map(|it| it.0).collect())()?.into_iter();
        let mut fill = |(extent, bytes): (Extent, Option<Bytes>)| {
            (extent, bytes.or_else(|| fetched.next()).unwrap_or_default())
        };
        Ok(pages.into_iter().map(|pages| pages.into_iter().map(&mut fill).collect()).collect())
    }

    pub fn decode_pages(&self, stored: Vec<(Extent, Bytes)>) -> Result<Vec<Page>> {
        let decode = |(extent, bytes): (Extent, Bytes)| {
            Page::decode(extent, &bytes).ok_or_else(|| self.damaged(extent.object))
        };
        stored.into_iter().map(decode).collect()
    }

    pub fn pages(&self, pack: &Pack) -> Result<Vec<Page>> {
        self.decode_pages(self.stored_pages(std::slice::from_ref(pack), None)?.concat())
    }

    /// Reads neighbours in one request. The bytes come in the order of `extents`.
    pub fn start_fetching(&self, extents: Vec<Extent>) -> Pending<Vec<Bytes>> {
        if extents.is_empty() {
            return Box::new(|| Ok(Vec::new()));
        }
        let mut order = Vec::from_iter(0..extents.len());
        order.sort_by_key(|nth| extents[*nth]);
        let (mut requests, mut request_of) = (Vec::<(Object, u64, u64)>::new(), order.clone());
        let mut spare_bytes = REQUEST_BYTES;
        for nth in order {
            let extent = &extents[nth];
            match requests.last_mut() {
                Some((object, start, end))
                    if *object == extent.object
                        && extent.offset.saturating_sub(*end) <= GAP_BYTES.min(spare_bytes)
                        && extent.end() - *start <= REQUEST_BYTES =>
                {
                    spare_bytes -= extent.offset.saturating_sub(*end);
                    *end = extent.end().max(*end);
                }
                _ => requests.push((extent.object, extent.offset, extent.end())),
            }
            request_of[nth] = requests.len() - 1;
        }
        let parts = requests.iter().map(|&(it, start, end)| (it.name(), Part::Range(start..end)));
        let (pending, log) = (self.objects.start_reading(parts.collect()), self.clone());
        Box::new(move || {
            let found = pending()?;
            let bytes_of = |(extent, request): (Extent, usize)| {
                let found = found[request].as_ref().ok_or_else(|| log.missing(extent.object))?;
                let range = extent.within(&found.bytes, requests[request].1);
                range.map(|it| found.bytes.slice(it)).ok_or_else(|| log.damaged(extent.object))
            };
            extents.into_iter().zip(request_of).map(bytes_of).collect()
        })
    }

    /// `false` if somebody else has the name. An earlier try that got through counts as success.
    pub fn create(&self, object: Object, bytes: &Bytes) -> Result<bool> {
        if self.objects.create(&object.name(), bytes.clone())? {
            return Ok(true);
        }
        // Every object ends with a checksum of all its bytes.
        let Some(found) = self.read(object.name(), Part::Tail(16))? else {
            let fault = self.fault(&object.name(), "was taken, and then was not there");
            return Err(Error::new(ErrorKind::Io, fault.to_string()));
        };
        Ok(found.size_bytes == bytes.len() as u64 && bytes.ends_with(&found.bytes))
    }

    /// Fails if the copy has been deleted, as packs would then go on to be stored in vain.
    pub fn check_marker(&self) -> Result<()> {
        let gone = || self.fault(MARKER, "is missing, so the copy seems to have been deleted");
        self.read(MARKER.to_owned(), Part::Whole)?.map(drop).ok_or_else(gone)
    }

    /// Makes the marker, and sees that the server refuses to make it again.
    pub fn check_conditional_writes(&self) -> Result<()> {
        let create = || self.objects.create(MARKER, Bytes::from_static(MARKER_TEXT));
        if create()? && create()? {
            let message = format!(
                "the server of {} has no conditional writes (If-None-Match), so it cannot keep \
                 two writers apart; use one that has",
                self.url
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(())
    }
}
