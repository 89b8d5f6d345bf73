//! What beanpole keeps in an S3 object's metadata.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;

use crate::model::Author;

#[derive(Clone, Debug, Default)]
pub struct Metadata {
    /// A bundle's, for its version.
    pub description: Option<String>,
    pub author: Option<Author>,
    /// The id of the `beanpole apply` that wrote it.
    pub apply: Option<String>,
    /// Whether it stands for the file's removal.
    pub is_removal: bool,
    /// Whether it ends with [`UNFINISHED`], which is no part of its content.
    pub is_unfinished: bool,
}

/// The last line of a file that `beanpole apply` has yet to put in force. It gives the file another
/// size than its content has, so that `aws s3 sync` does not take it for that content.
pub const UNFINISHED: &[u8] = b"\n# `beanpole apply` had not finished when it wrote this file.\n";

impl Metadata {
    pub(super) fn read(headers: Option<&HashMap<String, String>>) -> Self {
        let text = |name| Some(decode(headers?.get(name)?));
        Self {
            description: text("description"),
            author: text("beanpole-actor")
                .map(|it| Author::new(&it, text("beanpole-reason").as_deref())),
            apply: text("beanpole-apply"),
            is_removal: text("beanpole-removed").is_some(),
            is_unfinished: text("beanpole-unfinished").is_some(),
        }
    }

    #[cfg(feature = "cli")]
    pub(super) fn headers(&self) -> Option<HashMap<String, String>> {
        let texts = [
            ("description", self.description.as_ref().map(|text| crate::model::shorten(text, 200))),
            ("beanpole-actor", self.author.as_ref().map(|author| author.actor.clone())),
            ("beanpole-reason", self.author.as_ref().and_then(|author| author.reason.clone())),
            ("beanpole-apply", self.apply.clone()),
            ("beanpole-removed", self.is_removal.then(|| "true".into())),
            ("beanpole-unfinished", self.is_unfinished.then(|| "true".into())),
        ];
        Some(
            texts
                .into_iter()
                .filter_map(|(name, text)| Some((name.into(), encode(&text?))))
                .collect(),
        )
    }
}

/// A header carries only ASCII, so anything else goes as an RFC 2047 encoded word.
#[cfg(feature = "cli")]
fn encode(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_graphic() || c == ' ');
    if is_plain {
        text.trim().into()
    } else {
        format!("=?UTF-8?B?{}?=", BASE64_STANDARD.encode(text))
    }
}

/// The text of a header, which S3 returns as encoded words if it is not ASCII.
fn decode(header: &str) -> String {
    let word = |word: &str| {
        let (encoding, text) =
            word.strip_prefix("=?UTF-8?")?.strip_suffix("?=")?.split_once('?')?;
        match encoding {
            "B" => BASE64_STANDARD.decode(text).ok(),
            _ => Some(percent_decode_str(&text.replace('_', " ").replace('=', "%")).collect()),
        }
    };
    let words: Option<Vec<Vec<u8>>> = header.split(' ').map(word).collect();
    words.map_or(header.into(), |words| String::from_utf8_lossy(&words.concat()).into())
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn encoded_words_are_read() {
        assert_eq!(decode("=?UTF-8?B?Y2Fmw6k=?= =?UTF-8?Q?_cr=C3=A8me?="), "café crème");
        assert_eq!(decode("plain =?text"), "plain =?text");
    }
}
