"""infra/terraform as a release holds it, and examples/terraform-accounts, under OpenTofu against moto.

The provider waits ten seconds after each change to a stack, so each test does several things with one.
"""

import importlib.util
import json
import re
import shutil
from pathlib import Path
from typing import Any

import pytest
from formation import (
    ACCOUNT,
    REGION,
    assert_runs,
    client,
    make_functions,
    outputs,
    stacks,
    start_afresh,
)
from harness import FUNCTIONS, ROOT, VERSION, Shell, blocks, link_provider
from moto.cloudformation.models import Stack
from moto.iam.models import iam_backends
from moto.s3.models import s3_backends

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse")

TEMPLATE = Stack.parse_template((ROOT / "infra/template.yaml").read_text())
MACHINES = {"arm64": 183, "x86_64": 62}
INIT = "tofu init -plugin-dir plugins >/dev/null"
APPLY = "tofu apply -auto-approve -no-color"
STACK = "module.beanpole.aws_cloudformation_stack.this"
ROLE = f"arn:aws:iam::{ACCOUNT}:role"
POLICY = f"arn:aws:iam::{ACCOUNT}:policy"
BALANCER = f"arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}:loadbalancer/app/a/1"
TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:deploys"
# The provider has more default tags than the ten that an S3 object takes.
DEFAULT_TAGS = {f"default{number}": "yes" for number in range(11)}
# Each parameter, with a value for its variable that is not the default, and what the stack gets.
VALUES: dict[str, tuple[Any, str]] = {
    "Architecture": ("x86_64", "x86_64"),
    "ObserveOnly": (True, "true"),
    "PermissionsBoundary": (f"{POLICY}/boundary", f"{POLICY}/boundary"),
    "ExtraDeployPolicy": (f"{POLICY}/extra", f"{POLICY}/extra"),
    "PassRoles": ([f"{ROLE}/b", f"{ROLE}/a"], f"{ROLE}/a,{ROLE}/b"),
    "Workers": (True, "true"),
    "CoupledDatabases": (True, "true"),
    "EcsPlatforms": (True, "true"),
    "Notifications": (True, "true"),
    "NotificationTopics": ([TOPIC], TOPIC),
    "SharedLoadBalancers": ([BALANCER], BALANCER),
    "BundleBuckets": (["arn:aws:s3:::old"], "arn:aws:s3:::old"),
    "ShareWith": (["012345678901"], "012345678901"),
    "PromoteFrom": (["arn:aws:s3:::far"], "arn:aws:s3:::far"),
    "ProtectedRoles": (["web"], "web"),
}


def pack_release(folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Packs the stack's archive with infra/release.py, around tiny functions, and unpacks it."""
    spec = importlib.util.spec_from_file_location("release", ROOT / "infra/release.py")
    assert spec and spec.loader
    release = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(release)

    def build(_: Path, architecture: str, into: Path) -> None:
        make_functions(into, MACHINES[architecture])

    monkeypatch.setattr(release, "run", build)
    monkeypatch.setattr(release, "DIST", folder / "dist")
    monkeypatch.setattr(release, "FUNCTIONS", folder / "built")
    release.functions()
    shutil.unpack_archive(folder / f"dist/beanpole-{VERSION}-stack.zip", folder)
    (folder / f"beanpole-{VERSION}-stack").rename(folder / "release")


@pytest.fixture
def account(tmp_path: Path, moto: str, monkeypatch: pytest.MonkeyPatch) -> Shell:
    start_afresh(moto, monkeypatch)
    pack_release(tmp_path, monkeypatch)
    link_provider(tmp_path)
    return Shell(tmp_path).but(
        AWS_ENDPOINT_URL=moto,
        # The provider puts the account's id before the host of S3 Control. That must reach moto too.
        HTTP_PROXY=moto,
        HTTPS_PROXY=moto,
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION=REGION,
        AWS_MAX_ATTEMPTS="1",
    )


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


def configure(account: Shell, **variables: Any) -> None:
    """Writes a configuration that calls the module, and gives all its outputs as `all`."""
    root = {
        "provider": {"aws": {"default_tags": {"tags": DEFAULT_TAGS}}},
        "module": {"beanpole": {"source": "./release/terraform"} | variables},
        "output": {"all": {"value": "${module.beanpole}"}},
    }
    account.write("main.tf.json", json.dumps(root))


def plan(account: Shell) -> Any:
    account.run("tofu plan -out plan")
    return account.json("tofu show -json plan")


def changes(account: Shell) -> dict[str, Any]:
    planned = plan(account)["resource_changes"]
    actions = {it["address"]: it["change"]["actions"] for it in planned}
    return {name: steps for name, steps in actions.items() if steps != ["no-op"]}


def assert_at_rest(account: Shell) -> None:
    account.run("tofu plan -detailed-exitcode")


def refusal(account: Shell, command: str = "tofu plan -no-color") -> str:
    done = account.attempt(command)
    assert done.returncode == 1, done
    return " ".join(done.stderr.split())


def later_release(account: Shell) -> None:
    """Makes the folder `later`: a release with other code and a later format."""
    later = shutil.copytree(account.folder / "release", account.folder / "later")
    make_functions(later / "functions/x86_64", MACHINES["x86_64"], "9.0.0")
    text = (later / "template.yaml").read_text().replace(f'"{VERSION}"', '"9.0.0"')
    current = TEMPLATE["Outputs"]["LedgerFormat"]["Value"]
    account.write(
        "later/template.yaml", text.replace(f'Value: "{current}"', 'Value: "99"')
    )


def without_code(template: Any) -> Any:
    def strip(node: dict[str, Any]) -> Any:
        return {key: value for key, value in node.items() if key != "CodeUri"}

    return json.loads(json.dumps(template), object_hook=strip)


def code_of(stack: Any) -> dict[str, Any]:
    """Where the stack's template says that each function's code is."""
    resources = stack.template_dict["Resources"]
    ids = {name: f"{name.split('-')[1].title()}Function" for name in FUNCTIONS}
    return {name: resources[ids[name]]["Properties"]["Code"] for name in FUNCTIONS}


def test_the_module_has_the_templates_parameters_defaults_and_outputs(
    account: Shell,
) -> None:
    # Each variable is alone in a call of its own, so that none can pass for another.
    calls: dict[str, dict[str, Any]] = {
        name: {snake_case(name): value} for name, (value, _) in VALUES.items()
    }
    calls["defaults"] = {}
    calls["PassRoles"]["protect_saved"] = False
    calls["declined"] = {"protect_saved": False, "protected_roles": ["web"]}
    source = {"source": "./release/terraform"}
    modules = {name: source | variables for name, variables in calls.items()}
    account.write("main.tf.json", json.dumps({"module": modules}))
    account.run(f"tofu fmt -check release/terraform && {INIT}")
    planned = plan(account)

    defaults = {name: it["Default"] for name, it in TEMPLATE["Parameters"].items()}
    assert set(defaults) == {*VALUES, "ProtectSaved", "TerraformDigest"}
    module = planned["configuration"]["root_module"]["module_calls"]["defaults"]
    variables = module["module"]["variables"]
    assert variables["protect_saved"]["default"] == json.loads(defaults["ProtectSaved"])
    wanted = {"name", *map(snake_case, TEMPLATE["Outputs"])}
    assert set(module["module"]["outputs"]) == wanted

    after = {it["address"]: it["change"]["after"] for it in planned["resource_changes"]}
    for name in calls:
        given = after[STACK.replace("beanpole", name)]["parameters"]
        assert given.pop("TerraformDigest")
        # The stack claims the protection only where it has a role to make it for.
        assert given.pop("ProtectSaved") == json.dumps(name == "ProtectedRoles")
        differing = {key: it for key, it in given.items() if it != defaults[key]}
        assert differing == ({name: VALUES[name][1]} if name in VALUES else {})
        assert len(given) == len(VALUES)


def test_apply_upgrade_and_destroy(
    account: Shell, monkeypatch: pytest.MonkeyPatch
) -> None:
    iam, s3 = client(account, "iam"), client(account, "s3")
    for role in ("web", "deployer"):
        iam.create_role(RoleName=role, AssumeRolePolicyDocument="{}")
    variables: dict[str, Any] = {
        "architecture": "x86_64",
        "pass_roles": [f"{ROLE}/web"],
        "protected_roles": ["web"],
        "bundle_buckets": ["old-bundles"],
        "tags": {"team": "shop"},
    }
    configure(account, **variables)
    (attachment,) = (
        it for it in blocks("guides/terraform", "hcl") if "attachment" in it
    )
    account.write("pipeline.tf", attachment[attachment.index("resource ") :])
    account.run(f"{INIT} && {APPLY}")

    stack, first = stacks()["beanpole"], outputs()
    assert_runs(account, "x86_64")
    assert stack.parameters["BundleBuckets"] == "arn:aws:s3:::old-bundles"
    deployed = json.loads(stack.template_dict["Metadata"]["Original"])
    assert without_code(deployed) == without_code(TEMPLATE)
    assert stack.tags == DEFAULT_TAGS | {"team": "shop"}
    assert iam.list_role_policies(RoleName="web")["PolicyNames"] == [
        f"beanpole-{REGION}-saved-configurations"
    ]
    given = account.json("tofu output -json all")
    for name, value in first.items():
        assert json.dumps(given[snake_case(name)]).strip('"') == value
    assert_at_rest(account)
    for command in ("install --yes --from release/functions", "uninstall --yes"):
        assert "Terraform manages the stack" in refusal(account, f"beanpole {command}")

    def roll_back(self: Any, *_: Any, **__: Any) -> None:
        self.status = "UPDATE_ROLLBACK_COMPLETE"

    later_release(account)
    earlier_code = code_of(stack)
    configure(account, **variables, source="./later/terraform")
    with monkeypatch.context() as patch:
        patch.setattr(Stack, "update", roll_back)
        assert "UPDATE_ROLLBACK_COMPLETE" in refusal(account, f"{INIT} && {APPLY}")
    # The failed upgrade is planned again, and nothing that uses an output is replaced.
    assert changes(account) == {STACK: ["update"]}
    account.run(f"{APPLY} plan")
    assert_runs(account, "x86_64", "later")
    assert account.json("tofu output -json all") == given | {
        "version": "9.0.0",
        "ledger_format": 99,
    }
    # CloudFormation would find the code of either release where its template says.
    for release, codes in [("release", earlier_code), ("later", code_of(stack))]:
        for name, code in codes.items():
            stored = s3.get_object(
                Bucket=code["S3Bucket"],
                Key=code["S3Key"],
                VersionId=code["S3ObjectVersion"],
            )
            file = account.folder / release / f"functions/x86_64/{name}/bootstrap.zip"
            assert stored["Body"].read() == file.read_bytes()
    assert_at_rest(account)

    configure(account, **variables)
    assert "has a later format" in refusal(account, f"{INIT} && {APPLY}")
    assert_runs(account, "x86_64", "later")

    configure(account, **variables, source="./later/terraform")
    code_bucket = earlier_code["beanpole-register"]["S3Bucket"]
    s3.put_object(Bucket=code_bucket, Key="stray", Body=b"")
    s3.put_object(Bucket=first["Bucket"], Key="shop/beanpole.yml", Body=b"")
    account.run(f"{INIT} && tofu destroy -auto-approve")
    assert stacks() == {}
    assert client(account, "lambda").list_functions()["Functions"] == []
    assert [it["Name"] for it in s3.list_buckets()["Buckets"]] == [first["Bucket"]]
    assert client(account, "dynamodb").list_tables()["TableNames"] == [first["Table"]]


def test_it_takes_over_a_stack_that_install_made(account: Shell) -> None:
    # moto reads the URL of this template as a path only under this name.
    endpoint = account.variables["AWS_ENDPOINT_URL"].replace("127.0.0.1", "localhost")
    cli = account.but(AWS_ENDPOINT_URL=endpoint, HTTP_PROXY=None, HTTPS_PROXY=None)
    options = "--architecture x86_64 --observe-only --share-with 012345678901"
    cli.run(
        f"beanpole install --yes --from release/functions {options} --tag team=shop"
    )
    stack = stacks()["beanpole"]
    before, parameters = outputs(), dict(stack.parameters)

    printed = cli.run("beanpole install --print-terraform")
    (take_over,) = (it for it in blocks("guides/terraform", "hcl") if "import {" in it)
    module = f'module "beanpole" {{\nsource = "./release/terraform"\n\n{printed}\n}}\n'
    account.write("main.tf", module + take_over)
    account.run(f"{INIT} && {APPLY}")
    assert stacks()["beanpole"] is stack and stack.tags == {"team": "shop"}
    assert stack.parameters.pop("TerraformDigest")
    assert stack.parameters == parameters | {"ProtectSaved": "false"}
    changed = {"ManagedByTerraform": "true", "ProtectSaved": "false"}
    assert outputs() == before | changed
    assert_at_rest(account)

    # An upgrade may replace a resource that an output names.
    stack.template_dict["Outputs"]["Topic"]["Value"] = TOPIC
    stack.output_map = stack._create_output_map()
    fix = re.search(r"-replace='.*?'", refusal(account))
    assert fix
    account.run(f"{APPLY} {fix[0].replace('NAME', 'beanpole')}")
    assert_at_rest(account)


def test_what_is_wrong_is_refused_by_the_plan(account: Shell) -> None:
    release = account.folder / "release"
    torn = shutil.copytree(release, account.folder / "torn")
    shutil.rmtree(torn / "functions/arm64/beanpole-cleanup")
    other = shutil.copytree(release, account.folder / "other")
    text = (other / "template.yaml").read_text()
    more = text.replace("\nParameters:\n", "\nParameters:\n  New: {Type: String}\n")
    account.write("other/template.yaml", more)
    cases: list[tuple[dict[str, Any], str]] = [
        ({"release": "nowhere"}, "nowhere is not a release"),
        ({"release": str(ROOT / "infra")}, "infra is not a release"),
        ({"release": "torn"}, "lacks torn/functions/arm64/beanpole-cleanup/"),
        ({"release": "other"}, "other has other parameters than this module"),
        ({"pass_roles": [f"{ROLE}/web"]}, "Name their roles in `protected_roles`"),
    ]
    mistakes: list[tuple[dict[str, Any], str]] = [
        ({"name": "my_stack"}, "letters, digits and hyphens"),
        ({"architecture": "amd64"}, "arm64 or x86_64"),
        ({"pass_roles": [f"{ROLE}/*"]}, "each role's ARN"),
        ({"protected_roles": [f"{ROLE}/web"]}, "each role's name"),
        ({"permissions_boundary": "Boundary"}, "a policy's ARN"),
        ({"share_with": [12345678901]}, "string of 12 digits"),
        ({"promote_from": ["s3://far"]}, "other stack's output"),
        ({"bundle_buckets": ["old/*"]}, "each bucket's name"),
        ({"notification_topics": ["deploys"]}, "each topic's ARN"),
        ({"shared_load_balancers": ["front"]}, "load balancer's ARN"),
        ({"tags": {"aws:team": "shop"}}, "AWS's own"),
        ({"tags": {"team": "a,b"}}, "Use letters, digits"),
        ({"tags": {f"k{number}": "v" for number in range(50)}}, "room for 49"),
    ]
    for wrong in (cases, mistakes):
        modules = {
            f"case{at}": {"source": "./release/terraform"} | variables
            for at, (variables, _) in enumerate(wrong)
        }
        account.write("main.tf.json", json.dumps({"module": modules}))
        told = refusal(account, f"{INIT} && {APPLY}")
        for _, message in wrong:
            assert message in told
        assert told.count("Error: ") == len(wrong)
    assert client(account, "s3").list_buckets()["Buckets"] == []


def test_the_example_lets_production_promote_from_staging(account: Shell) -> None:
    staging, production = "111122223333", "444455556666"
    for number in (staging, production):
        iam_backends[number]["aws"].create_role(
            "aws-elasticbeanstalk-ec2-role", "{}", "/", None, "", [], "3600"
        )
    shutil.copytree(ROOT / "infra/terraform", account.folder / "infra/terraform")
    folder = account.folder / "examples/terraform-accounts"
    shutil.copytree(ROOT / "examples/terraform-accounts", folder)
    link_provider(folder)
    example = Shell(folder, account.variables).but(TF_VAR_release="../../release")
    example.run(f"tofu fmt -check && {INIT} && {APPLY}")

    source = example.json("tofu output -json stacks")["staging"]
    assert (source["account"], source["region"]) == (staging, "eu-west-1")
    assert source["bucket"] in s3_backends[staging]["aws"].buckets
    # moto makes no bucket policy from a template, so the grants show only in the parameters.
    leader = stacks(staging, "eu-west-1")["beanpole"]
    assert leader.parameters["ShareWith"] == production
    follower = stacks(production, "eu-west-1")["beanpole"]
    assert follower.parameters["PromoteFrom"] == f"arn:aws:s3:::{source['bucket']}"
    assert follower.parameters["ShareWith"] == ""
    assert_at_rest(example)
