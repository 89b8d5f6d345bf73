//! Encodings, YAML's own features, limits and errors: what both kinds of file share.

use super::*;
use crate::model::config::{self, MAX_FILE_BYTES};

#[test]
fn every_encoding_and_line_ending_reads_alike() {
    let expected = listed(&template(TEMPLATE).unwrap().options);
    for ending in ["\n", "\r\n", "\r"] {
        let text = TEMPLATE.replace('\n', ending);
        let marked = format!("\u{feff}{text}");
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.into_bytes(), marked.into_bytes(), little, big] {
            assert_eq!(listed(&config::template("t", &bytes).unwrap().options), expected);
        }
    }
}

#[test]
fn utf_16_with_no_byte_order_mark_is_refused() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = TEMPLATE.encode_utf16().flat_map(order).collect();
        assert_refused(config::template("t", &bytes), 1, "save the file as UTF-8");
    }
}

#[test]
fn a_legacy_encoding_matters_only_outside_comments() {
    assert_eq!(config::template("t", b"# caf\xe9\nTags: {a: b}").unwrap().tags["a"], "b");
    assert_refused(config::template("t", b"Tags:\n  a: caf\xe9"), 2, "save the file as UTF-8");
}

#[test]
fn json_reads_however_it_is_spaced() {
    for text in [
        r#"{"OptionSettings":{"a:b":{"N":1.10,"S":"\/\ud83d\ude00","Z":null}}}"#,
        "{\n\t\"OptionSettings\":\t{\n\t\t\"a:b\" : {\n\t\t\t\"N\":\t1.10,\n\
         \t\t\t\"S\": \"/😀\",\n\t\t\t\"Z\":\tnull\n\t\t}\n\t}\n}\n",
    ] {
        assert_eq!(listed(&template(text).unwrap().options), ["a:b:N=1.10", "a:b:S=/😀", "a:b:Z"]);
    }
}

#[test]
fn own_keys_win_a_merge_and_then_the_earlier_source() {
    let text = "x-a: &a {A: 1, B: 1}\nx-b: &b {B: 2, C: &two 2}\n\
                OptionSettings:\n  n:s: {A: 0, <<: [*a, *b], D: *two}";
    let options = template(text).unwrap().options;
    assert_eq!(listed(&options), ["n:s:A=0", "n:s:B=1", "n:s:C=2", "n:s:D=2"]);
}

#[test]
fn document_markers_around_one_document_are_fine() {
    for text in ["---\nprocess: true\n...\n", "process: true\n---\n", "%YAML 1.1\n---\nprocess: on"]
    {
        assert!(manifest(text).unwrap().process, "{text}");
    }
}

#[test]
fn a_file_with_nothing_in_it_is_a_mistake() {
    for text in ["", " \n", "\u{feff}", "# later\n", "---\n", "null"] {
        assert!(manifest(text).unwrap_err().cause.contains("empty"), "{text:?}");
        assert!(template(text).unwrap_err().cause.contains("empty"), "{text:?}");
    }
    assert!(template("{}").unwrap().options.is_empty());
}

#[test]
fn broken_yaml_gives_the_line_and_the_fix() {
    for (text, line, cause) in [
        ("process: true\nsuspend: true\nprocess: true", 3, "already on line 1"),
        ("process: true\r\n---\r\nsuspend: true", 3, "second document"),
        ("retention:\n\tkeep_last: 1", 2, "use spaces"),
        ("retention:\n  keep: *", 2, "quote a value that starts with `*`"),
        ("retention:\n  keep: *-rc", 2, "quote a value that starts with `*`"),
        ("process: true\n\0suspend: true", 2, "control character"),
        ("x-a: \"\u{7f}\"", 1, "control character"),
        ("```yaml\nprocess: true\n```", 1, "Markdown fence"),
        ("{\n  // why\n  \"process\": true\n}", 2, "starts with `#`"),
        ("process:\u{a0}true\nsuspend: true", 1, "no-break"),
        ("// why\n{\n  \"process\": true\n}", 1, "starts with `#`"),
        ("x-a: &a [*a]", 1, "inside its own anchor"),
        ("<<: text", 1, "takes a mapping"),
        ("- process", 1, "must be `key: value` lines"),
        ("retention:\n\u{a0}\u{a0}adopt: true", 2, "no-break"),
    ] {
        assert_refused(manifest(text), line, cause);
    }
}

#[test]
fn the_size_limit_is_exact() {
    let full = format!("{{}} #{}", "x".repeat(MAX_FILE_BYTES - 4));
    assert!(template(&full).is_ok());
    let error = template(&format!("{full}x")).unwrap_err();
    assert_eq!(error.to_string(), "web.cfg.yml: the file is larger than 1 MiB: make it smaller");
}

#[test]
fn deep_nesting_is_refused_also_through_aliases() {
    for text in ["[".repeat(100_000), "- ".repeat(100_000), "{a: ".repeat(100_000)] {
        assert_refused(template(&text), 1, "levels deep");
    }
    let chain: String = (1..99).map(|n| format!("x-{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert_refused(template(&format!("x-0: &a0 x\n{chain}")), 33, "levels deep");
}

#[test]
fn aliases_cannot_multiply_a_file() {
    let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    let nested: String = (1..10).map(level).collect();
    assert_refused(template(&format!("x-0: &a0 []\n{nested}")), 7, "aliases written out");
    let wide = format!("x-a: &a {}\nx-b: [{}]", "x".repeat(100_000), "*a,".repeat(1_000));
    assert_refused(template(&wide), 2, "aliases written out");
}

#[test]
fn a_slip_does_not_print_the_secret_or_make_it_a_name() {
    for slip in [
        "PASSWORD=hunter2",
        "PASSWORD:hunter2",
        "PASSWORD=hunter2: x",
        "PASSWORD=hunter2:",
        "URL:postgres://me:hunter2@db:",
        "PASSWORD:hunter2\nOTHER: x",
        "{PASSWORD:hunter2}",
        "{PASSWORD: a,hunter2}",
        "- PASSWORD=hunter2",
        "- {PASSWORD:hunter2: x}",
        "PASSWORD: *hunter2",
        "PASSWORD: &hunter2",
        "PASSWORD: !hunter2",
        "PASSWORD: @hunter2",
        "PASSWORD: \"hunter2",
        "PASSWORD: {{hunter2}}",
        "PASSWORD: a: hunter2",
    ] {
        let indented = |by: &str| format!("{by}{}", slip.replace('\n', &format!("\n{by}")));
        let mut errors = vec![template(&variables(slip)).unwrap_err()];
        errors.push(template(&format!("OptionSettings:\n{}", indented("  "))).unwrap_err());
        errors.push(template(slip).unwrap_err());
        errors.push(manifest(&format!("environments:\n{}", indented("  "))).unwrap_err());
        errors
            .push(manifest(&format!("environments:\n  shop:\n{}", indented("    "))).unwrap_err());
        for error in errors {
            assert!(!format!("{error:?}").contains("hunter2"), "{error}");
        }
    }
}

#[test]
fn an_error_is_one_line_whatever_the_file_is_called() {
    let error = config::manifest("a\n\u{1b}[2J\u{202e}é.yml", b"proces: true").unwrap_err();
    assert_eq!(
        error.to_string(),
        r"a\n\u{1b}[2J\u{202e}é.yml:1: unknown key `proces` in a manifest: did you mean `process`?"
    );
}

#[test]
fn durations() {
    let seconds = |text| config::duration(text).map(|duration| duration.as_secs());
    for (text, expected) in [
        ("0", 0),
        ("0s", 0),
        ("90s", 90),
        ("30m", 1_800),
        ("30 minutes", 1_800),
        ("1h30m", 5_400),
        ("1.5h", 5_400),
        ("2d", 172_800),
        ("365d", 31_536_000),
    ] {
        assert_eq!(seconds(text), Some(expected), "{text}");
    }
    for text in ["", "30", "-1s", "1h ago", "365d1s", "1mo", "5ms", "m", "99999999999999999999d"] {
        assert_eq!(seconds(text), None, "{text}");
    }
}
