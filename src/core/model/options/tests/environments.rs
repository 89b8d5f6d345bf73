use super::*;
use crate::model::option::Layer;

#[test]
fn options_apply_where_the_reference_says() {
    let typed = |name| ("eb:environment:LoadBalancerType", name);
    let shared = |value| ("eb:environment:LoadBalancerIsShared", value);
    let single = ("eb:environment:EnvironmentType", "SingleInstance");
    let tls = ("aws:elbv2:listener:8443:Protocol", "TLS");
    let environments = [
        ("worker", Tier::Worker, options(&[typed("application")])),
        ("single", Tier::Web, options(&[single, typed("application")])),
        ("classic", Tier::Web, options(&[typed("classic")])),
        ("alb", Tier::Web, options(&[typed("application"), shared("false")])),
        ("shared", Tier::Web, options(&[typed("application"), shared("true")])),
        ("nlb", Tier::Web, options(&[typed("network"), tls])),
        ("unknown", Tier::Web, options(&[])),
    ];
    for (option, expected) in [
        ("new:namespace:Option", "worker single classic alb shared nlb unknown"),
        ("aws:autoscaling:scheduledaction:MinSize", "worker single classic alb shared nlb unknown"),
        ("aws:autoscaling:asg:MaxSize", "worker classic alb shared nlb unknown"),
        ("aws:ec2:vpc:ELBSubnets", "classic alb shared nlb unknown"),
        ("aws:elb:listener:443:ListenerEnabled", "classic unknown"),
        ("aws:elbv2:listener:443:ListenerEnabled", "alb nlb unknown"),
        ("aws:elbv2:listener:443:Rules", "alb shared unknown"),
        ("aws:elbv2:listener:default:Rules", "alb unknown"),
        ("aws:elbv2:listener:443:SSLPolicy", "alb unknown"),
        ("aws:elbv2:listener:8443:SSLPolicy", "alb nlb unknown"),
        ("aws:elbv2:loadbalancer:IdleTimeout", "alb unknown"),
        ("aws:elbv2:loadbalancer:SecurityGroups", "alb shared unknown"),
        ("aws:elbv2:loadbalancer:SharedLoadBalancer", "shared unknown"),
        ("aws:elbv2:loadbalancer:New", "alb shared nlb unknown"),
        ("eb:environment:process:default:Port", "alb shared nlb unknown"),
        ("eb:environment:process:default:StickinessEnabled", "alb shared unknown"),
        ("eb:application:Application Healthcheck URL", "worker single classic unknown"),
        ("eb:sqsd:HttpPath", "worker"),
        ("eb:control:LaunchType", ""),
    ] {
        let applies = environments.iter().filter(|(_, tier, options)| {
            left_out(&key(option), &Context { tier: *tier, cname: None, options }).is_none()
        });
        assert_eq!(applies.map(|row| row.0).collect::<Vec<_>>().join(" "), expected, "{option}");
    }
}

#[test]
fn few_options_are_fixed_or_the_platforms() {
    let fixed = |key: &OptionKey| fixed(key, None, &Options::new());
    assert!(fixed(&key("aws:ec2:vpc:VPCId")) && fixed(&key("eb:environment:LoadBalancerType")));
    assert!(!fixed(&key("aws:ec2:vpc:Subnets")) && !fixed(&key("eb:environment:EnvironmentType")));
    assert!(platform_owned(&key("aws:autoscaling:launchconfiguration:ImageId")));
    assert!(!platform_owned(&key("eb:application:environment:ImageId")));
}

#[test]
fn near_misses_get_the_real_name() {
    for (option, expected) in [
        ("aws:elb:listener:443:SSLCertificateID", Some("SSLCertificateId")),
        ("aws:elbv2:listener:443:SSLCertificateArn", Some("SSLCertificateArns")),
        ("aws:autoscaling:asg:min_size", Some("MinSize")),
        ("aws:autoscaling:asg:MaxSzie", Some("MaxSize")),
        ("eb:sns:topics:NotificationEndpoint", Some("Notification Endpoint")),
        ("aws:autoscaling:asg:SomethingNew", None),
        ("eb:application:environment:Minsize", None),
    ] {
        assert_eq!(suggest(&key(option)), expected, "{option}");
    }
}

fn changes(pairs: &[(&str, Option<&str>)]) -> Layer {
    pairs.iter().map(|(name, value)| (key(name), value.map(Value::new))).collect()
}

#[test]
fn variables_may_take_4096_bytes_in_all() {
    let (big, small) = ("eb:application:environment:BIG", "eb:application:environment:A");
    let after = |value| options(&[(big, &"é".repeat(2044)), (small, value)]);
    assert_eq!(refuse(&changes(&[(small, Some("1"))]), &after("123")), None);
    let reason = refuse(&changes(&[(small, Some("12"))]), &after("")).unwrap();
    assert!(reason.contains("4097") && reason.contains("BIG") && !reason.contains('é'), "{reason}");
    assert_eq!(
        refuse(&changes(&[("aws:autoscaling:asg:MinSize", Some("1"))]), &after("123")),
        None
    );
}

#[test]
fn decoupling_a_database_goes_alone() {
    let coupled = "aws:rds:dbinstance:HasCoupledDatabase";
    let policy = ("aws:rds:dbinstance:DBDeletionPolicy", Some("Retain"));
    let reason = |pairs: &[_]| refuse(&changes(pairs), &options(&[(coupled, "true")]));
    for off in [Some("False"), None] {
        let refusal = reason(&[(coupled, off), policy]).unwrap();
        assert!(refusal.contains("\"DBDeletionPolicy\"") && !refusal.contains("Retain"));
        assert_eq!(reason(&[(coupled, off)]), None);
    }
    assert_eq!(reason(&[(coupled, Some("true")), policy]), None);
    assert_eq!(reason(&[policy]), None);
    for uncoupled in [options(&[(coupled, "false")]), Options::new()] {
        assert_eq!(refuse(&changes(&[(coupled, Some("false")), policy]), &uncoupled), None);
    }
}

#[test]
fn the_prefix_is_read_from_every_cname_form() {
    for (cname, expected) in [
        ("shop.elasticbeanstalk.com", Some("shop")),
        ("Shop-Prod.eu-west-1.elasticbeanstalk.com.", Some("shop-prod")),
        ("shop.us-gov-west-1.elasticbeanstalk.com", Some("shop")),
        ("shop.cn-north-1.eb.amazonaws.com.cn", Some("shop")),
        ("shop-k3x9m2pq7a.cn-north-1.eb.amazonaws.com.cn", Some("shop-k3x9m2pq7a")),
        ("shop.eba-k3x9m2pq.eu-west-1.elasticbeanstalk.com", Some("shop.eba-k3x9m2pq")),
        ("shop.k3x9m2pq7a.us-gov-west-1.elasticbeanstalk.com", Some("shop.k3x9m2pq7a")),
        ("shop.k3x9m2pq7a.elasticbeanstalk.com", Some("shop.k3x9m2pq7a")),
        ("shop.example.com", None),
        ("", None),
    ] {
        assert_eq!(cname_prefix(cname).as_deref(), expected, "{cname}");
    }
}
