//! Turns a file's bytes into text, however an editor saved them.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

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
    let (text, _, lossy) = encoding_without_mark(bytes).decode(bytes);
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

/// Guesses the encoding. These files are mostly ASCII, which in UTF-16 has every other byte zero.
fn encoding_without_mark(bytes: &[u8]) -> &'static Encoding {
    let zeros = |start| bytes.iter().skip(start).step_by(2).filter(|byte| **byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    if even.max(odd) <= bytes.len() / 8 {
        UTF_8
    } else if even > odd {
        UTF_16BE
    } else {
        UTF_16LE
    }
}
