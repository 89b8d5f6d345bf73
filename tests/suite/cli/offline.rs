//! The real binary, where it needs no account.

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use crate::manual::page::{Page, assert_shows};

fn beanpole(folder: &Path, args: &[&str]) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_beanpole"));
    let Output { status, stdout, stderr } =
        command.args(args).current_dir(folder).env_clear().output().unwrap();
    (status.code(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[test]
fn the_demo_passes_outside_the_checkout_with_nothing_in_the_environment() {
    let (code, text) = beanpole(tempfile::tempdir().unwrap().path(), &["demo"]);
    assert_eq!(code, Some(0), "{text}");
    assert_shows(&Page::open("README.md").blocks[0].text, &text);
    assert!(text.contains("ok: the other account runs v3"), "{text}");
    assert!(!text.contains('\u{1b}'));
}

#[test]
fn check_takes_the_example_folder() {
    let (code, text) = beanpole(Path::new(env!("CARGO_MANIFEST_DIR")), &["check", "examples/shop"]);
    assert_eq!((code, text.matches(": ok").count()), (Some(0), 2), "{text}");
}

#[test]
fn check_reports_each_file_and_prints_no_value() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write("beanpole.yml", b"environments:\n  shop-prod:\n    folow: hunter2\n");
    write("saved", b"OptionSettings:\n  aws:elb:listener:443:\n    SSLCertificateID: hunter2\n");
    write("v1.zip", b"not a zip at all, though long enough to be one");
    let (code, text) =
        beanpole(folder.path(), &["check", "beanpole.yml", "saved", "v1.zip", "absent.yml"]);
    assert_eq!(code, Some(1));
    for expected in
        ["beanpole.yml:3:", "follow", "saved: ok", "SSLCertificateId", "v1.zip: ", "absent.yml: "]
    {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(!text.contains("hunter2"), "{text}");
}

fn check(name: &str, bytes: &[u8]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    beanpole(folder.path(), &["check", &format!("./{name}")])
}

#[test]
fn check_tells_what_kind_of_file_it_is_given() {
    let options =
        r#"[{"Namespace": "aws:autoscaling:asg", "OptionName": "MinSise", "Value": "2"}]"#;
    let utf16 = format!("\u{feff}{options}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let zip = crate::world::bundle("v1");
    for (name, bytes, code, expected) in [
        ("options.json", options.into(), 0, "did you mean MinSize"),
        ("powershell.json", utf16, 0, "did you mean MinSize"),
        ("options.json", br#"[{"OptionName": "A"}]"#.into(), 1, "needs its namespace"),
        ("options.json", b"[]".into(), 1, "a template"),
        ("a.config", b"option_settings: {}".into(), 0, "ok"),
        ("prod.yml", b"# Not OptionSettings\nenvironments: {}".into(), 0, "ok"),
        ("app.tgz", b"\x1f\x8b\x08\0".into(), 1, "gzip"),
        ("app.tar", [&[0; 257][..], b"ustar"].concat(), 1, "tar file"),
        ("v1.2", zip.clone(), 0, "ok"),
        ("app.zip.bak", zip, 1, "not named as a bundle"),
        ("Dockerfile", b"FROM nginx".into(), 0, "ok"),
        ("Dockerrun.aws.json", br#"{"AWSEBDockerrunVersion": 1,}"#.into(), 0, "not valid JSON"),
        ("docker-compose.yml", b"services: {}".into(), 1, "Compose"),
    ] {
        let (exit, text) = check(name, &bytes);
        assert!(exit == Some(code) && text.contains(expected), "{name}: {expected} in {text}");
    }
}

#[test]
fn check_says_what_another_tools_file_is_and_what_to_do_with_it() {
    let row = r#"{"Namespace": "a:b", "OptionName": "KEY", "Value": "hunter2"}"#;
    let set = format!(r#"{{"DeploymentStatus": "deployed", "OptionSettings": [{row}]}}"#);
    let settings = format!(r#"{{"ConfigurationSettings": [{set}]}}"#);
    let import = "beanpole import";
    for (name, text, what, fix) in [
        ("prod.json", &*settings, "describe-configuration-settings", import),
        ("web.cfg.yml", &settings, "describe-configuration-settings", import),
        ("prod.json", &set, "describe-configuration-settings", import),
        ("a.json", r#"{"Options": [], "PlatformArn": "a"}"#, "configuration-options", import),
        ("a.json", r#"{"Environments": []}"#, "describe-environments", import),
        ("a.yml", "ApplicationName: shop\nsettings: {}", "`eb config`", import),
        ("config.yml", "branch-defaults: {}\nglobal: {}", "EB CLI", import),
        ("a.config", "packages: {}\noption_settings: {}", ".ebextensions", "in the bundle"),
        ("a.yml", "AWSTemplateFormatVersion: 1\nResources: {}", "CloudFormation", import),
        ("beanpole.yml", "Environments: {}", "unknown key", "did you mean `environments`"),
        ("beanpole.yml", "environments: {}\nfiles: {}", "unknown key", "indentation"),
    ] {
        let (exit, said) = check(name, text.as_bytes());
        assert!(exit == Some(1) && said.contains(what) && said.contains(fix), "{text}: {said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn check_warns_of_a_proxy_folder_that_no_current_platform_reads() {
    let files = [("Procfile", ""), (".ebextensions/nginx/nginx.conf", "")];
    let (exit, said) = check("v1.zip", &beanpole::local::zip(&files));
    assert!(exit == Some(0) && said.contains(".platform/nginx"), "{said}");
}

#[test]
fn check_refuses_an_unknown_namespace_and_suggests_the_one_that_was_meant() {
    for (written, meant) in [
        ("aws:AutoScaling:asg", Some("did you mean aws:autoscaling:asg?")),
        ("AWS:ELBv2:ListenerRule:Api", Some("did you mean aws:elbv2:listenerrule:Api?")),
        ("aws:elasticbeanstalk:environment:process:Admin", None),
        ("aws:elb:policies:Sticky", None),
        ("Custom:Options", Some("correct it")),
    ] {
        let text = format!("OptionSettings:\n  {written}: {{A: 1, B: 2}}");
        let expected = match meant {
            Some(fix) => {
                (Some(1), format!("./web.cfg.yml: Beanstalk has no namespace {written}: {fix}\n"))
            }
            None => (Some(0), "./web.cfg.yml: ok\n".into()),
        };
        assert_eq!(check("web.cfg.yml", text.as_bytes()), expected);
    }
}

#[test]
fn a_usage_mistake_exits_with_2() {
    for args in [
        &["plan"][..],
        &["deploy", "shop-prod", "a/b"],
        &["wait", "x", "--timeout", "soon"],
        &["suspend"],
    ] {
        assert_eq!(beanpole(Path::new("."), args).0, Some(2), "{args:?}");
    }
}

#[test]
fn completions_and_schemas_are_printed() {
    assert!(beanpole(Path::new("."), &["completions", "bash"]).1.contains("rollback"));
    let schema: serde_json::Value =
        serde_json::from_str(&beanpole(Path::new("."), &["schema", "manifest"]).1).unwrap();
    assert!(schema["properties"]["environments"].is_object());
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_fails_the_command_and_a_closed_pipe_does_not() {
    let run = |to: std::process::Stdio| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_beanpole"));
        let output = command.args(["schema", "manifest"]).stdout(to).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    let (code, error) = run(fs::File::create("/dev/full").unwrap().into());
    assert!(code == Some(1) && error.contains("No space left"), "{error}");
    let (_, closed) = std::io::pipe().unwrap();
    assert_eq!(run(closed.into()), (Some(0), String::new()));
}
