use super::*;
use crate::model::template::{Platform, Tier};

#[test]
fn a_saved_configuration_is_read_whole() {
    let saved = template(TEMPLATE).unwrap();
    assert_eq!(
        listed(&saved.options),
        [
            "aws:autoscaling:launchconfiguration:DisableIMDSv1=true",
            "aws:autoscaling:launchconfiguration:RootVolumeIOPS",
            "aws:autoscaling:launchconfiguration:RootVolumeSize=20",
            "scale.down.aws:autoscaling:scheduledaction:Recurrence=0 22 * * *",
            "aws:ec2:vpc:Subnets=subnet-1,subnet-2",
            "aws:elasticbeanstalk:application:environment:API_VERSION=1.10",
            "aws:elasticbeanstalk:application:environment:GREETING=Grüß dich",
            "aws:elasticbeanstalk:healthreporting:system:ConfigDocument=\
             {\"Version\":1,\"CloudWatchMetrics\":{\"Instance\":{\"CPUUser\":60,\"CPUIdle\":null}}}",
        ]
    );
    assert!(matches!(saved.platform, Some(Platform::Arn(arn)) if arn.ends_with("2023/4.3.1")));
    assert_eq!(saved.tier, Some(Tier::Web));
    assert_eq!(saved.tags, [("Cost Centre".into(), "0042".into())].into());
}

#[test]
fn values_arrive_as_typed() {
    let same = ["1.10", "022", "NO", "12:30", "True", "0x1F", "1e3", "1_000", "2026-01-01", "a#b"];
    let changed = [
        ("", None),
        ("~", None),
        ("null", None),
        ("NULL", None),
        ("'null'", Some("null")),
        ("!!str null", Some("null")),
        ("!!str", Some("")),
        ("''", Some("")),
        ("[]", Some("")),
        ("[/*, //cdn]", Some("/*,//cdn")),
        ("ls /* // x", Some("ls /* // x")),
        ("[1.0, 'b c']", Some("1.0,b c")),
        ("|\n  a\n  b", Some("a\nb\n")),
        ("{a: 1.10, b: 022, c: '1', d: True}", Some(r#"{"a":1.10,"b":"022","c":"1","d":true}"#)),
        (r#"{"a\"": [x, {}], b: }"#, Some(r#"{"a\"":["x",{}],"b":null}"#)),
    ];
    for (typed, expected) in same.map(|text| (text, Some(text))).into_iter().chain(changed) {
        let options = template(&variables(&format!("KEY: {typed}"))).unwrap().options;
        let values: Vec<_> = options.values().map(|it| it.as_ref().map(|it| it.expose())).collect();
        assert_eq!(values, [expected], "{typed}");
    }
}

#[test]
fn names_may_hold_what_beanstalk_allows() {
    for name in ["Db:Main", "spring.profiles", "Application Healthcheck URL", "/static", "null"] {
        let options = template(&variables(&format!("{name}: x"))).unwrap().options;
        assert_eq!(options.keys().map(|key| &key.name).collect::<Vec<_>>(), [name]);
    }
}

#[test]
fn a_resource_is_told_from_a_namespace_with_dots() {
    let action = "aws:autoscaling:scheduledaction";
    for (written, resource, namespace) in [
        ("aws:elbv2:listenerrule:v1.2", None, "aws:elbv2:listenerrule:v1.2"),
        ("aws:elbv2:listenerrule:a.aws:b", None, "aws:elbv2:listenerrule:a.aws:b"),
        ("Rule.aws:elbv2:listenerrule:v1.2", None, "aws:elbv2:listenerrule:v1.2"),
        ("Group.custom:v1.2", None, "custom:v1.2"),
        ("a.aws.b.aws:autoscaling:scheduledaction", Some("a.aws.b"), action),
        ("at 9:30.aws:autoscaling:scheduledaction", Some("at 9:30"), action),
    ] {
        let options =
            template(&format!("OptionSettings:\n  {written}:\n    A: 1")).unwrap().options;
        let key = options.keys().next().unwrap();
        assert_eq!((key.resource.as_deref(), &*key.namespace), (resource, namespace));
    }
}

#[test]
fn the_list_form_reads_in_both_spellings_and_both_files() {
    let list = "[{namespace: 'a:b', option_name: A, value: 1.10},
      {Namespace: 'a:b', OptionName: B}, {option_name: C, value: ''},
      {namespace: 'aws:autoscaling:scheduledaction', resource_name: up, option_name: D, value: 1},
      {Namespace: 'aws:autoscaling:scheduledaction', ResourceName: dn, OptionName: D, Value: 2}]";
    let expected = [
        "a:b:A=1.10",
        "a:b:B",
        "dn.aws:autoscaling:scheduledaction:D=2",
        "up.aws:autoscaling:scheduledaction:D=1",
        "aws:elasticbeanstalk:application:environment:C=",
    ];
    for key in ["OptionSettings", "option_settings"] {
        assert_eq!(listed(&template(&format!("{key}: {list}")).unwrap().options), expected);
    }
    assert_eq!(listed(&template(list).unwrap().options), expected, "the AWS CLI's options.json");
    let manifest = manifest(&format!("environments:\n  shop:\n    settings: {list}")).unwrap();
    assert_eq!(listed(&manifest.entries["shop"].settings), expected);
}

#[test]
fn one_option_under_two_resources_must_not_disagree() {
    let read = |a, b| template(&format!("OptionSettings:\n  n:s: {{A: {a}}}\n  R.n:s: {{A: {b}}}"));
    for (a, b) in [("1", "1"), ("1", "null"), ("null", "1")] {
        assert_eq!(listed(&read(a, b).unwrap().options), ["n:s:A=1"]);
    }
    assert_refused(read("1", "2"), 3, "another value on line 2");
}

#[test]
fn tiers_and_platforms() {
    for (written, tier) in [
        ("{Name: Worker, Type: SQS/HTTP, Version: '1.0'}", Tier::Worker),
        ("webserver", Tier::Web),
        ("{Name: Cluster, Type: EKS}", Tier::Cluster),
        ("{Name: WebServer, Type: BeanstalkCluster}", Tier::Cluster),
    ] {
        assert_eq!(template(&format!("EnvironmentTier: {written}")).unwrap().tier, Some(tier));
    }
    let platform = |text| template(text).unwrap().platform.unwrap();
    assert_eq!(platform("SolutionStack: s"), Platform::SolutionStack("s".into()));
    assert_eq!(platform("SolutionStack: s\nPlatform: {PlatformArn: a}"), Platform::Arn("a".into()));
}

#[test]
fn values_that_beanstalk_cannot_take_are_refused() {
    for (line, cause) in [
        ("A: !Ref Bucket", "CloudFormation"),
        ("A: !Join [a, b]", "CloudFormation"),
        ("A: !!binary aGk=", "not supported"),
        ("A: {Ref: Bucket}", "CloudFormation"),
        ("A: {B: [{'Fn::GetAtt': [a, b]}]}", "CloudFormation"),
        (r#"A: "C:\bin""#, "control character"),
        (r#"A: "\uFFFF""#, "control character"),
        (r#"A: "C:\Users""#, "single quotes"),
        ("A: [a, [b]]", "only text"),
        ("A: [a, null]", "only text"),
        ("{\"A\": 1 // why\n}", "a comment starts"),
        ("{/* why */ \"A\": 1}", "a comment starts"),
        ("{Subnets: a,b}", "holds a comma"),
        ("aws:ec2:vpc: {VPCId: a}", "indent it less"),
        ("'': a", "1 to 256"),
        ("A\u{200b}: a", "invisible"),
    ] {
        assert_refused(template(&variables(line)), 3, cause);
    }
}

#[test]
fn a_wrong_shape_is_refused() {
    for (text, line, cause) in [
        ("optionSetings: {}", 1, "did you mean"),
        ("Resources: {}", 1, "unknown key `Resources`"),
        ("OptionSettings: {}\noption_settings: {}", 2, "keep one"),
        ("OptionSettings:\n  aws:autoscaling:asg:\n  MinSize: 2", 3, "expected a namespace"),
        ("OptionSettings:\n  .aws:a:b: {}", 2, "resource name"),
        ("OptionSettings:\n- value: 1", 2, "needs `option_name`"),
        ("OptionSettings:\n- option_name: A\n  valeu: 1", 3, "did you mean"),
        ("OptionSettings:\n- {option_name: A, value: 1}\n- {option_name: A}", 3, "another value"),
        ("OptionSettings:\n- {namespace: 'R.a:b', resource_name: S, option_name: A}", 2, "another"),
        ("OptionSettings:\n- {OptionName: A, Value: 1}", 2, "needs its namespace"),
        ("OptionSettings:\n- {namespace: , option_name: A}", 2, "needs its namespace"),
        ("EnvironmentTier: {Name: Web}", 1, "WebServer, Worker"),
        ("EnvironmentTier: {Type: Standard}", 1, "needs `Name"),
        ("Platform: Docker", 1, "PlatformArn"),
        ("Tags:\n  a: [b]", 2, "text"),
    ] {
        assert_refused(template(text), line, cause);
    }
}
