//! Turns a file's bytes into text: UTF-8, or UTF-16 with a byte-order mark.

use std::borrow::Cow;

use encoding_rs::UTF_8;

use super::{MAX_FILE_BYTES, Mistake, Result};

pub(super) struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Some bytes became U+FFFD, which does no harm in a comment.
    pub lossy: bool,
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded<'_>> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Mistake::whole_file("the file is larger than 1 MiB: make it smaller"));
    }
    let (text, _, lossy) = UTF_8.decode(bytes);
    // The parser would take a NUL for the end of the file, and drop the rest in silence.
    if let Some(at) = text.find(|c| !fits_xml(c)) {
        let line = 1 + text[..at].matches('\n').count();
        let cause = "the file holds a control character: remove it, or save the file as UTF-8 text";
        return Err(Mistake::at(line, cause));
    }
    Ok(Decoded { text, lossy })
}

/// Whether XML, in which Beanstalk answers, has a way to write the character.
pub(super) fn fits_xml(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}
