//! What the readers of files and zips may cost, whatever the input is.
//!
//! Memory is the most bytes held at once. Work is all the bytes ever allocated, which grows with
//! every node that is built and every copy that is made, and unlike time is the same on any machine.

use std::io::{Cursor, Write};

use proptest::{collection::vec, prelude::*, sample::select};

use crate::model::{
    bundle::{Inspection, Step},
    config,
};

#[track_caller]
fn assert_within(held: usize, allocated: usize, read: impl FnOnce()) {
    let cost = allocation_counter::measure(read);
    assert!(cost.bytes_max <= held as u64, "held {} bytes, over {held}", cost.bytes_max);
    let total = cost.bytes_total;
    assert!(total <= allocated as u64, "allocated {total} bytes, over {allocated}");
}

/// The largest manifest and the most that its templates can hold. Records take the rest of the half.
#[test]
fn all_the_files_of_an_application_fit_in_an_eighth_of_a_functions_memory() {
    let options = (0..1000).map(|at| format!("N{at:050}: *v, ")).collect::<String>();
    let anchors = format!("x-v: &v {}\nx-o: &o {{{options}}}\n", "v".repeat(130));
    let template = format!("{anchors}OptionSettings: {{'name:space': *o}}");
    let manifest = |entries: usize| {
        let entry = |at| format!("shop-{at}: {{settings: {{'name:space': *o}}}}, ");
        let small = anchors.replace(&"v".repeat(130), "v");
        format!("{small}environments: {{{}}}", (0..entries).map(entry).collect::<String>())
    };
    assert_within(32 << 20, usize::MAX, || {
        let one = config::template("t", template.as_bytes()).unwrap();
        let held = (vec![one; 40], config::manifest("m", manifest(32).as_bytes()).unwrap());
        assert_eq!(held.0[39].options.len() * held.1.entries.len(), 32_000);
    });
    let refusal = config::manifest("m", manifest(33).as_bytes()).unwrap_err();
    assert!(refusal.cause.contains("over 32000 settings"), "{refusal}");
    let spaces = (0..40).map(|at| format!("'name:{at}': *o, ")).collect::<String>();
    let bomb = format!("{anchors}OptionSettings: {{{spaces}}}");
    assert_within(2 << 20, 8 << 20, || assert!(config::template("t", bomb.as_bytes()).is_err()));
}

/// An opening, a line to repeat with `#` as its number, and an ending.
const FILES: &[[&str; 3]] = &[
    ["environments:\n", "  shop-#: {follow: 'v#*', template: web}\n", ""],
    ["environments:\n  shop-a: {}\n", "  shop-#: {promote: shop-a, soak: 1m}\n", ""],
    ["environments:\n  shop:\n    settings:\n      a:b:\n", "        K#: value\n", ""],
    ["retention:\n  keep: [", "'{a,b}*#',", "]"],
    ["OptionSettings:\n", "  ns:#: {K: [a, b]}\n", ""],
    ["OptionSettings:\n", "- {namespace: a, option_name: K#, value: {a: b}}\n", ""],
    ["OptionSettings: {a: {K: [", "#,", "]}}"],
    ["x-a: &a {k: v}\nOptionSettings:\n", "  ns#: {<<: *a}\n", ""],
    ["x-a: ", "[", ""],
    ["", "unknown#: 1\n", ""],
];

const PIECES: &[&str] = &["", "", "\n", " ", ": ", "- ", "[", "{", "\"", "&a ", "*a", "\\", "é"];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_manifest_or_template_costs_in_proportion_to_its_size(
        [opening, line, ending] in select(FILES),
        piece in select(PIECES),
        lines in 1..3000_usize,
    ) {
        let lines: String = (0..lines).map(|n| line.replace('#', &n.to_string()) + piece).collect();
        let file = [opening, &lines, ending].concat();
        let (held, allocated) = (64_000 + 2000 * file.len(), 128_000 + 10_000 * file.len());
        assert_within(held, allocated, || drop(config::manifest("f", file.as_bytes())));
        assert_within(held, allocated, || drop(config::template("f", file.as_bytes())));
    }

    #[test]
    fn aliases_cost_no_more_than_a_fixed_amount(widths in vec(2..30_usize, 1..12)) {
        let mut file = format!("x-0: &a0 {}\n", "x".repeat(500));
        for (n, width) in widths.iter().enumerate() {
            file += &format!("x-{0}: &a{0} [{1}]\n", n + 1, format!("*a{n},").repeat(*width));
        }
        let options = format!("{{a: {{K: {{k: *a{}}}}}}}", widths.len());
        let manifest = format!("{file}environments: {{shop: {{settings: {options}}}}}");
        let template = format!("{file}OptionSettings: {options}");
        assert_within(64 << 20, 128 << 20, || drop(config::manifest("f", manifest.as_bytes())));
        assert_within(64 << 20, 128 << 20, || drop(config::template("f", template.as_bytes())));
    }

    #[test]
    fn a_zip_costs_in_proportion_to_what_is_read(
        name in "[a-c./\\\\]{0,40}",
        entries in 1..2000_usize,
        edits in vec((any::<prop::sample::Index>(), any::<u8>()), 0..4),
    ) {
        let mut bytes = zip_of((0..entries).map(|n| format!("{n}{name}")));
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        assert_inspection_is_cheap(&bytes);
    }
}

/// One damaged byte in a name's length is enough to make such a name.
#[test]
fn a_name_as_long_as_a_zip_allows_costs_no_more() {
    assert_inspection_is_cheap(&zip_of(["a/".repeat(32_000) + "b"]));
}

fn zip_of(names: impl IntoIterator<Item = String>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::CompressionMethod::Stored;
    for name in names {
        let options = zip::write::SimpleFileOptions::DEFAULT.compression_method(stored);
        zip.start_file(name, options).unwrap();
        zip.write_all(b"x").unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn assert_inspection_is_cheap(bytes: &[u8]) {
    assert_within(128_000 + 2 * bytes.len(), 256_000 + 20 * bytes.len(), || {
        let mut inspection = Inspection::new(bytes.len() as u64, "a.zip");
        while let Step::Read(range) = inspection.step() {
            inspection.feed(bytes[range.start as usize..range.end as usize].to_vec());
        }
    });
}
