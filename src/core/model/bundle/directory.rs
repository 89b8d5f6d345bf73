//! Finding a zip's central directory, and reading it in pieces.
//!
//! rawzip parses the entries. Its locator is not used: it reads where it likes, and does not find
//! a zip64 directory behind a launch script.

use std::ops::Range;

use rawzip::{ZipArchive, ZipFileHeaderRecord};

const END: &[u8] = b"PK\x05\x06";
const END_BYTES: usize = 22;
const ZIP64_END: &[u8] = b"PK\x06\x06";
const ZIP64_END_BYTES: usize = 56;
const ZIP64_LOCATOR: &[u8] = b"PK\x06\x07";
const ZIP64_LOCATOR_BYTES: usize = 20;
const ENTRY_BYTES: usize = 46;

#[derive(Clone, Debug)]
pub(super) struct Directory {
    pub unread: Range<u64>,
    /// The archive has other bytes on both sides, like a jar in a tar or in a truncated zip.
    pub embedded: bool,
    /// Other bytes come before the archive, and its offsets do not allow for them.
    pub preceded: bool,
}

impl Directory {
    /// Finds the directory from `tail`, which is the end of the file, from `offset` on.
    pub fn locate(tail: &[u8], offset: u64) -> Option<Self> {
        let marks = tail.windows(END.len()).enumerate().rev().filter(|(_, bytes)| *bytes == END);
        marks.map(|(at, _)| at).find_map(|at| Self::ending_at(tail, offset, at))
    }

    fn ending_at(tail: &[u8], offset: u64, at: usize) -> Option<Self> {
        let (before, record) = tail.split_at(at);
        let followed = record.len() > END_BYTES + number(record, 20..22)? as usize;
        let (end, size, declared_start) = match zip64_record(before) {
            Some(at) => (at, number(&tail[at..], 40..48)?, number(&tail[at..], 48..56)?),
            None => (at, number(record, 12..16)?, number(record, 16..20)?),
        };
        // A launch script shifts the whole archive, so the declared start may be too low.
        let end = offset + end as u64;
        let start = end.checked_sub(size)?;
        let preceded = start.checked_sub(declared_start)? > 0;
        // An empty directory after other bytes is a chance match, say in a comment.
        (size > 0 || start == 0).then_some(Self {
            unread: start..end,
            embedded: preceded && followed,
            preceded,
        })
    }

    /// Visits the whole entries in `piece`, the start of what is unread. Returns the rest of the
    /// directory, or `None` if it is damaged.
    pub fn read(&self, piece: &[u8], mut visit: impl FnMut(&ZipFileHeaderRecord)) -> Option<Self> {
        // An end record of zeros makes the piece an archive whose directory starts at 0.
        let archive = ZipArchive::from_slice([piece, END, &[0; END_BYTES - 4]].concat()).ok()?;
        let mut entries = archive.entries();
        let mut used = 0;
        let last = piece.len() as u64 == self.unread.end - self.unread.start;
        loop {
            match entries.next_entry() {
                Ok(Some(entry)) => {
                    visit(&entry);
                    let header = piece.get(entry.central_directory_offset() as usize..)?;
                    let lengths = [28..30, 30..32, 32..34].map(|field| number(header, field));
                    used += ENTRY_BYTES as u64 + lengths.into_iter().sum::<Option<u64>>()?;
                }
                Ok(None) if last => return Some(self.resumed_at(self.unread.end)),
                // The piece ends inside an entry, or else the next piece starts with the damage.
                _ => return (!last && used > 0).then(|| self.resumed_at(self.unread.start + used)),
            }
        }
    }

    fn resumed_at(&self, start: u64) -> Self {
        Self { unread: start..self.unread.end, ..*self }
    }
}

/// Where the zip64 end record starts, if `bytes` ends with one and its locator.
fn zip64_record(bytes: &[u8]) -> Option<usize> {
    let (before, locator) = bytes.split_at(bytes.len().checked_sub(ZIP64_LOCATOR_BYTES)?);
    if !locator.starts_with(ZIP64_LOCATOR) {
        return None;
    }
    // The record may carry extra data after its fixed part.
    let latest = before.len().checked_sub(ZIP64_END_BYTES)?;
    (latest.saturating_sub(1024)..=latest).rev().find(|at| before[*at..].starts_with(ZIP64_END))
}

fn number(record: &[u8], field: Range<usize>) -> Option<u64> {
    Some(record.get(field)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}
