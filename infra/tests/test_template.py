"""What CloudFormation or EventBridge would refuse, and cfn-lint does not look at."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pytest
from cfnlint.decode import cfn_yaml

ROOT = Path(__file__).parents[2]
TEMPLATES = ["template.yaml", "code-bucket.yaml"]
RESOURCES = cfn_yaml.load(str(ROOT / "infra/template.yaml"))["Resources"]
PARAMETERS = cfn_yaml.load(str(ROOT / "infra/template.yaml"))["Parameters"]
SHORTEST = {
    "PassRoles": "arn:aws:iam::111122223333:role/a",
    "NotificationTopics": "arn:aws:sns:us-east-1:111122223333:a",
    "SharedLoadBalancers": "arn:aws:elasticloadbalancing:us-east-1:111122223333"
    ":loadbalancer/app/a/1",
    "BundleBuckets": "arn:aws:s3:::abc",
    "PromoteFrom": "arn:aws:s3:::abc",
    "ShareWith": "111122223333",
}


def of_type(kind: str) -> dict[str, Any]:
    return {
        str(name): resource["Properties"]
        for name, resource in RESOURCES.items()
        if resource["Type"] == kind
    }


def sample(name: str) -> Any:
    return json.loads((ROOT / "events/reconcile" / name).read_text())


def test_the_cloudtrail_transformer_gives_the_sample() -> None:
    (target,) = RESOURCES["ApiCallRule"]["Properties"]["Targets"]
    transformer = target["InputTransformer"]

    def look_up(variable: re.Match[str]) -> str:
        value = sample("cloudtrail.json")
        for key in transformer["InputPathsMap"][variable[1]].split(".")[1:]:
            value = value.get(key, "")
        return str(value)

    message = re.sub(r"<(\w+)>", look_up, transformer["InputTemplate"])
    assert json.loads(message) == sample("cloudtrail-transformed.json")
    assert "DeadLetterConfig" not in target


@pytest.mark.parametrize("rule", of_type("AWS::Events::Rule"))
def test_a_rule_may_reach_its_target(rule: str) -> None:
    source = {"Fn::GetAtt": [rule, "Arn"]}
    (target,) = RESOURCES[rule]["Properties"]["Targets"]
    name = target["Arn"].get("Ref") or target["Arn"]["Fn::GetAtt"][0]
    if name.endswith("Function"):
        permissions = of_type("AWS::Lambda::Permission").values()
        assert ({"Ref": name}, source) in [
            (permission["FunctionName"], permission["SourceArn"])
            for permission in permissions
        ]
        return
    statement = RESOURCES[f"{name}Policy"]["Properties"]["PolicyDocument"]["Statement"][
        0
    ]
    assert statement["Principal"] == {"Service": "events.amazonaws.com"}
    if name.endswith("Queue"):
        assert source in statement["Condition"]["ArnEquals"]["aws:SourceArn"]


def fullest(parameter: str) -> str:
    """A list with as many items as the parameter can hold."""
    most = PARAMETERS[parameter].get("MaxLength", 4096)
    item = SHORTEST[parameter]
    value = ",".join([item] * ((most + 1) // (len(item) + 1)))
    assert re.fullmatch(PARAMETERS[parameter]["AllowedPattern"], value)
    return value


def resolved(document: Any) -> Any:
    """The document with the longest names, and with every optional part."""
    longest = {
        "AWS::Partition": "aws-us-gov",
        "AWS::Region": "ap-southeast-2",
        "AWS::AccountId": "111122223333",
        "Bucket.Arn": "arn:aws-us-gov:s3:::" + "b" * 63,
    }

    def resolve(node: dict[str, Any]) -> Any:
        if "Fn::Sub" in node:
            return re.sub(
                r"\$\{(.+?)\}", lambda name: longest[name[1]], node["Fn::Sub"]
            )
        if "Fn::If" in node:
            return node["Fn::If"][1]
        if "Fn::Split" in node:
            return node["Fn::Split"][1].split(node["Fn::Split"][0])
        if "Fn::Join" in node:
            return node["Fn::Join"][0].join(node["Fn::Join"][1])
        if node.get("Ref") in SHORTEST:
            return fullest(node["Ref"])
        return "a" * 145 if "Ref" in node or "Fn::GetAtt" in node else node

    return json.loads(json.dumps(document), object_hook=resolve)


def size(policy: Any) -> int:
    return len(json.dumps(policy["PolicyDocument"], separators=(",", ":")))


@pytest.mark.parametrize("policy", of_type("AWS::IAM::ManagedPolicy"))
def test_a_policy_fits_iams_limit_with_long_names(policy: str) -> None:
    assert size(resolved(RESOURCES[policy]["Properties"])) <= 6144


@pytest.mark.parametrize("role", of_type("AWS::IAM::Role"))
def test_a_roles_own_policies_fit_iams_limit_together(role: str) -> None:
    policies = resolved(RESOURCES[role]["Properties"]["Policies"])
    assert sum(map(size, policies)) <= 10240


@pytest.mark.parametrize("role", of_type("AWS::IAM::Role"))
def test_a_role_has_no_more_managed_policies_than_iam_allows(role: str) -> None:
    assert len(RESOURCES[role]["Properties"]["ManagedPolicyArns"]) <= 10


# The one is sent as text, and the other through the bucket that the first makes.
@pytest.mark.parametrize(
    ("template", "limit"), [("code-bucket.yaml", 51_200), ("template.yaml", 1_000_000)]
)
def test_a_template_fits_the_way_it_is_sent(template: str, limit: int) -> None:
    assert (ROOT / "infra" / template).stat().st_size <= limit


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_failed_first_creation_retains_nothing(template: str) -> None:
    resources = cfn_yaml.load(str(ROOT / "infra" / template))["Resources"]
    policies = {resource.get("DeletionPolicy") for resource in resources.values()}
    assert policies <= {None, "RetainExceptOnCreate"}


@pytest.mark.parametrize("name", ["Bucket", "BucketPolicy", "Table"])
def test_data_outlives_the_stack(name: str) -> None:
    assert RESOURCES[name]["DeletionPolicy"].startswith("Retain")
    assert RESOURCES[name]["UpdateReplacePolicy"] == "Retain"


def may_deploy(action: str, resource: str) -> bool:
    def covers(patterns: str | list[str], text: str) -> bool:
        listed = [patterns] if isinstance(patterns, str) else patterns
        return any(fnmatchcase(text, pattern) for pattern in listed)

    service = action.split(":")[0]
    place = {"s3": ":", "iam": ":111122223333"}.get(
        service, "ap-southeast-2:111122223333"
    )
    arn = f"arn:aws-us-gov:{service}:{place}:{resource}"
    policy = resolved(RESOURCES["DeployPolicy"]["Properties"]["PolicyDocument"])
    return {
        statement["Effect"]
        for statement in policy["Statement"]
        if covers(statement["Action"], action) and covers(statement["Resource"], arn)
    } == {"Allow"}


@pytest.mark.parametrize(
    ("service", "actions", "resource"),
    [
        (
            "elasticloadbalancing",
            "SetSecurityGroups SetSubnets SetIpAddressType",
            "loadbalancer/app/awseb-AWSEB-1/2",
        ),
        (
            "elasticloadbalancing",
            """SetLoadBalancerListenerSSLCertificate ApplySecurityGroupsToLoadBalancer
            AttachLoadBalancerToSubnets DetachLoadBalancerFromSubnets
            SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener
            EnableAvailabilityZonesForLoadBalancer DisableAvailabilityZonesForLoadBalancer""",
            "loadbalancer/awseb-e-a-AWSEBLoa-1",
        ),
        (
            "autoscaling",
            "SetDesiredCapacity",
            "autoScalingGroup:1:autoScalingGroupName/awseb-e-a",
        ),
        ("logs", "DeleteLogGroup", "log-group:/aws/elasticbeanstalk/shop/web.log"),
        (
            "s3",
            "PutBucketPublicAccessBlock",
            "elasticbeanstalk-ap-southeast-2-111122223333",
        ),
    ],
)
def test_beanstalk_may_change_its_own_resources_and_no_others(
    service: str, actions: str, resource: str
) -> None:
    other = re.sub("awseb|elasticbeanstalk", "shop", resource)
    for action in actions.split():
        assert may_deploy(f"{service}:{action}", resource), action
        assert not may_deploy(f"{service}:{action}", other), action


def test_beanstalk_may_set_up_a_fresh_account() -> None:
    def may_link(service: str) -> bool:
        role = f"role/aws-service-role/{service}.amazonaws.com/AWSServiceRole"
        return may_deploy("iam:CreateServiceLinkedRole", role)

    assert may_link("autoscaling") and may_link("elasticloadbalancing")
    for part in ["", "managedupdates.", "maintenance."]:
        assert may_link(f"{part}elasticbeanstalk")
    assert not may_link("organizations")
    assert may_deploy("ec2:GetSecurityGroupsForVpc", "vpc/vpc-1")


@pytest.mark.parametrize(
    ("folder", "days"), [("settings", 30), ("answers", 30), ("shared", None)]
)
def test_an_object_is_erased_a_day_after_it_expires_or_is_replaced(
    folder: str, days: int | None
) -> None:
    rules = RESOURCES["Bucket"]["Properties"]["LifecycleConfiguration"]["Rules"]
    (rule,) = (rule for rule in rules if rule.get("Prefix") == f".beanpole/{folder}/")
    erased = rule["NoncurrentVersionExpiration"]["NoncurrentDays"]
    assert (rule["Status"], erased) == ("Enabled", 1)
    assert rule.get("ExpirationInDays") == days


def test_the_bucket_policy_fits_s3s_limit_with_the_most_accounts() -> None:
    policy = json.dumps(resolved(RESOURCES["BucketPolicy"]["Properties"]))
    # S3 keeps each account as an ARN.
    kept = policy.replace("111122223333", "arn:aws-us-gov:iam::111122223333:root")
    assert size(json.loads(kept)) <= 20 * 1024


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("ShareWith", "*"),
        ("ShareWith", "11112222333"),
        ("ShareWith", "111122223333,"),
        ("PromoteFrom", "arn:aws:s3:::*"),
        ("PromoteFrom", "arn:aws:s3:::abc/shop"),
        ("PromoteFrom", "arn:aws:s3:::abc,"),
    ],
)
def test_a_grant_to_or_from_another_stack_names_it_exactly(
    parameter: str, value: str
) -> None:
    assert not re.fullmatch(PARAMETERS[parameter]["AllowedPattern"], value)


def test_the_values_of_releases_never_expire() -> None:
    rules = RESOURCES["Bucket"]["Properties"]["LifecycleConfiguration"]["Rules"]
    key = ".beanpole/releases/shop/0123.json"
    covering = [rule for rule in rules if key.startswith(rule.get("Prefix", ""))]
    assert covering
    assert not any("ExpirationInDays" in rule for rule in covering)
