use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::model::config::{
    self,
    node::{Kind, Node},
    text::fits_xml,
    yaml,
};

const PIECES: &[&str] = &[
    "", "\n", "\r", "\t", "  ", ": ", ":", "- ", "? ", "[", "]", "{", "}", ",", "\"", "'", "\\",
    "#", "&a ", "*a", "*shared", "<<: ", "!", "!!str ", "|", ">", "---\n", "%", "~", "=", ".", "é",
    "😀", "\u{feff}", "\u{85}", "\0",
];

fn read_both(bytes: &[u8]) {
    let errors = [config::manifest("f", bytes).err(), config::template("f", bytes).err()];
    for error in errors.into_iter().flatten() {
        let shown = error.to_string();
        assert!(shown.len() < 500 && !shown.contains(char::is_control), "{shown}");
        assert!(error.line.is_none_or(|line| (1..=bytes.len() + 1).contains(&line)), "{shown}");
    }
}

/// The bytes of text with every alias written out.
fn text_bytes(node: &Node) -> usize {
    match &node.kind {
        Kind::List(items) => items.iter().map(text_bytes).sum(),
        Kind::Map(pairs) => pairs.iter().map(|pair| pair.key.len() + text_bytes(&pair.value)).sum(),
        _ => node.text().map_or(0, str::len),
    }
}

proptest! {
    #[test]
    fn any_bytes_get_an_answer(bytes in vec(any::<u8>(), 0..200)) {
        read_both(&bytes);
    }

    #[test]
    fn any_punctuation_gets_an_answer(pieces in vec(select(PIECES), 0..30)) {
        read_both(pieces.concat().as_bytes());
    }

    #[test]
    fn a_damaged_file_gets_an_answer(
        file in select(&[MANIFEST, TEMPLATE][..]),
        edits in vec((any::<prop::sample::Index>(), 0..8_usize, select(PIECES)), 1..4),
    ) {
        let mut bytes = file.as_bytes().to_vec();
        for (at, cut, piece) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + cut), piece.bytes());
        }
        read_both(&bytes);
    }

    #[test]
    fn what_is_accepted_expands_within_the_limit(
        size in 500..5_000_usize,
        widths in vec(1..12_usize, 1..10),
    ) {
        let mut text = format!("x-0: &a0 {}\n", "x".repeat(size));
        for (n, width) in widths.into_iter().enumerate() {
            let aliases = format!("*a{n},").repeat(width);
            text += &format!("x-{0}: &a{0} {{<<: {{k: [{aliases}]}}}}\n", n + 1);
        }
        match yaml::parse(text.as_bytes()) {
            Ok(root) => prop_assert!(text_bytes(&root) <= yaml::MAX_EXPANDED),
            Err(mistake) => prop_assert!(mistake.in_file("f", b"").cause.contains("aliases")),
        }
    }

    #[test]
    fn a_json_string_arrives_unchanged_or_is_one_that_xml_cannot_carry(
        value in vec(any::<char>(), 0..12).prop_map(String::from_iter),
    ) {
        let file = serde_json::json!({"OptionSettings": {"a:b": {"K": value}}}).to_string();
        // YAML wants these escaped, and serde_json does not escape them.
        prop_assume!(!file.contains(char::is_control));
        let read = template(&file).ok().map(|template| listed(&template.options));
        prop_assert_eq!(read, value.chars().all(fits_xml).then(|| vec![format!("a:b:K={value}")]));
    }
}
