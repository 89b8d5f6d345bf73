use proptest::prelude::*;

use super::*;

const GROUPS: &str = "aws:autoscaling:launchconfiguration:SecurityGroups";
const SSH: &str = "aws:autoscaling:launchconfiguration:SSHSourceRestriction";
const DOCUMENT: &str = "eb:healthreporting:system:ConfigDocument";
const ROLE: &str = "eb:environment:ServiceRole";

fn met(option: &str, desired: &str, held: Option<&str>, others: &[(&str, &str)]) -> bool {
    let context =
        Context { tier: Tier::Web, cname: Some("Own.example"), options: &options(others) };
    let held = held.map(Value::new);
    same(&key(option), &Value::new(desired), held.as_ref(), &context, &|group| group == "sg-old")
}

/// An option, two spellings of one value, and a value that differs.
#[rustfmt::skip]
const SPELLINGS: &[[&str; 4]] = &[
    ["aws:autoscaling:asg:Cooldown", "360", "+0360.0", "36"],
    ["aws:autoscaling:asg:Custom Availability Zones", "b, a,", "a,b", "a"],
    ["aws:autoscaling:trigger:LowerThreshold", "-0", "0.0", "0.01"],
    ["aws:autoscaling:trigger:UpperThreshold", "9007199254740993", "9007199254740993.0", "9007199254740992"],
    ["aws:ec2:instances:SpotMaxPrice", ".050", "0.05", "0.5"],
    ["aws:ec2:instances:SpotMaxPrice", "null", "", "0"],
    ["aws:ec2:instances:InstanceTypes", "t3.a, t3.b", "t3.a,t3.b", "t3.b,t3.a"],
    ["aws:ec2:vpc:ELBScheme", "", "public", "internal"],
    ["aws:rds:dbinstance:DBEngine", "MySQL", "mysql", "mariadb"],
    ["aws:autoscaling:updatepolicy:rollingupdate:PauseTime", "PT90S", "PT1M30S", "PT90M"],
    ["aws:autoscaling:updatepolicy:rollingupdate:Timeout", "PT1H", "PT60M", "1h"],
    ["aws:autoscaling:scheduledaction:EndTime", "2031-03-01T08:00:00.000+01:00", "2031-03-01T07:00:00Z", "2031-03-01T07:00:00"],
    ["aws:autoscaling:scheduledaction:Recurrence", "0  7 * * 1", "0 7 * * 1", "7 0 * * 1"],
    ["eb:managedactions:PreferredStartTime", "tue:9:00", "TUE:09:00", "Thu:09:00"],
    ["eb:container:php:phpini:allow_url_fopen", "On", "true", "Off"],
    ["eb:container:php:phpini:document_root", "", "/", "/public"],
    ["eb:environment:process:api:MatcherHTTPCode", "202,200-201, 301", "200-202,301", "200,202,301"],
    ["aws:elb:policies:LoadBalancerPorts", "443, 80", "80,443", ":all"],
    ["aws:elbv2:listenerrule:a:PathPatterns", "/b/*, /a", "/a,/b/*", "/A,/b/*"],
    ["aws:elbv2:listenerrule:a:HostHeaders", "B.example,a.example", "a.example,b.example", "a.example"],
    [SSH, "TCP, 22, 23, office", "tcp,22,23,office", "tcp,23,22,office"],
    [SSH, "tcp, 22, 22, office", "tcp,22,22,office", "tcp,22,22,Office"],
    [GROUPS, "b, a", "a,b,a", "a,B"],
    [DOCUMENT,
        r#"{"Version":1,"CloudWatchMetrics":{"Instance":{"CPUIdle":60}}}"#,
        r#"{"CloudWatchMetrics":{"Environment":{"InstancesOk":null},"Instance":{"CPUIrq":null,"CPUIdle":60}},
            "Rules":{"Environment":{"ELB":{"ELBRequests4xx":{"Enabled":true}},
            "Application":{"ApplicationRequests4xx":{"Enabled":true}}}},"Version":1}"#,
        r#"{"Version":1,"CloudWatchMetrics":{"Instance":{"CPUIdle":60,"CPUIrq":60}}}"#],
    [DOCUMENT, "", r#"{"Version":1,"CloudWatchMetrics":{"Instance":{"CPUIrq":null}}}"#,
        r#"{"Version":1,"Rules":{"Environment":{"ELB":{"ELBRequests4xx":{"Enabled":false}}}}}"#],
];

#[test]
fn spellings_merge_and_meanings_do_not() {
    for [option, one, other, different] in SPELLINGS {
        let spell = |text: &str| canonical(&key(option), &Value::new(text)).expose().to_owned();
        assert_eq!(spell(one), spell(other), "{option}");
        assert_ne!(spell(one), spell(different), "{option}");
        assert!(met(option, one, Some(other), &[]) && met(option, other, Some(one), &[]));
        assert!(!met(option, one, Some(different), &[]) && !met(option, different, Some(one), &[]));
    }
}

#[test]
fn an_iam_name_matches_its_own_arn_in_every_partition() {
    for partition in ["aws", "aws-cn", "aws-us-gov"] {
        let arn = format!("arn:{partition}:iam::111122223333:role/team/shop");
        for (other, expected) in [
            ("shop", true),
            ("team/shop", true),
            ("/team/shop", true),
            ("other/shop", false),
            ("hop", false),
            ("team", false),
            ("", false),
            ("arn:aws-iso:iam::111122223333:role/team/shop", false),
        ] {
            assert_eq!(met(ROLE, &arn, Some(other), &[]), expected, "{other}");
            assert_eq!(met(ROLE, other, Some(&arn), &[]), expected, "{other}");
        }
        let profile = "aws:autoscaling:launchconfiguration:IamInstanceProfile";
        assert!(!met(profile, &arn, Some("shop"), &[]), "a role is not a profile");
    }
}

#[test]
fn only_the_group_that_beanstalk_adds_is_tolerated() {
    let balancer = "aws:elbv2:loadbalancer:SecurityGroups";
    for (option, desired, held, expected) in [
        (GROUPS, "sg-a", "sg-new,sg-a", true),
        (GROUPS, "", "sg-new", true),
        (GROUPS, "sg-a", "sg-a,sg-old", false),
        (GROUPS, "sg-a", "sg-a,sg-new,sg-foreign", false),
        (GROUPS, "sg-a,sg-b", "sg-a,sg-new", false),
        (GROUPS, "app", "app,debug", false),
        (GROUPS, "app,awseb-e-1", "app,awseb-e-1,sg-foreign", false),
        (balancer, "sg-a", "sg-a,awseb-e-1", true),
        (balancer, "sg-a", "sg-a,sg-new", false),
    ] {
        assert_eq!(met(option, desired, Some(held), &[]), expected, "{desired} against {held}");
    }
    let none_added = ("aws:autoscaling:launchconfiguration:DisableDefaultEC2SecurityGroup", "True");
    assert!(!met(GROUPS, "sg-a", Some("sg-a,sg-new"), &[none_added]));
    assert_eq!(groups(&key(balancer), &Value::new("sg-a, sg-b")), ["sg-a", "sg-b"]);
    assert!(groups(&key("aws:ec2:vpc:Subnets"), &Value::new("sg-a")).is_empty());
}

#[test]
fn only_a_shared_load_balancer_adds_the_cname() {
    let (hosts, held) = ("aws:elbv2:listenerrule:a:HostHeaders", Some("a,own.example"));
    let shared = [("eb:environment:LoadBalancerIsShared", "true")];
    assert!(met(hosts, "a", held, &shared));
    assert!(!met(hosts, "a", held, &[]));
    assert!(!met(hosts, "a,own.example", Some("a"), &shared));
}

#[test]
fn blank_is_absent_except_for_variables_and_hidden_options() {
    assert!(met("new:namespace:Option", "", None, &[]));
    assert!(met("eb:application:environment:A", "", Some(""), &[]));
    assert!(!met("eb:application:environment:A", "", None, &[]));
    assert!(!met("eb:customoption:A", "", None, &[]));
}

#[test]
fn a_mask_does_not_even_match_itself() {
    assert!(!met("aws:rds:dbinstance:DBPassword", "****", Some("****"), &[]));
    assert!(!met(SSH, "tcp,22,22,null", Some("tcp,22,22,null"), &[]));
    assert!(met("eb:application:environment:A", "****", Some("****"), &[]));
    assert!(met("eb:customoption:A", "shown", Some("shown"), &[]));
}

proptest! {
    #[test]
    fn canonical_is_stable(row in 0..SPELLINGS.len(), text in "[-+0-9.,: PTMSaé{}]{0,9}") {
        let option = key(SPELLINGS[row][0]);
        let once = canonical(&option, &Value::new(text));
        let twice = canonical(&option, &once);
        prop_assert_eq!(twice.expose(), once.expose());
    }

    #[test]
    fn variables_and_unknown_options_are_exact(a in "[ aA01,]{0,2}", b in "[ aA01,]{0,2}") {
        for option in ["eb:application:environment:MinSize", "aws:autoscaling:asg:New"] {
            prop_assert_eq!(met(option, &a, Some(&b), &[]), a == b);
        }
    }
}
