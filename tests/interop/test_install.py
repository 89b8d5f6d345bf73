"""`install`, `uninstall` and infra/deploy against moto.

moto checks far less than CloudFormation, skips the kinds of resource that it lacks, and never fails
or takes time. The tests that need that give its stacks the states and events themselves.
"""

import os
import pty
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from botocore import xform_name
from formation import (
    assert_runs,
    client,
    function,
    make_functions,
    outputs,
    stacks,
    start_afresh,
)
from harness import (
    BEANPOLE,
    PATIENCE,
    ROOT,
    VERSION,
    Shell,
    function_zip,
    until,
)
from moto.cloudformation.models import (
    CloudFormationBackend,
    Event,
)
from moto.cloudformation.responses import CloudFormationResponse

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse")

INSTALL = "beanpole install --yes"
# The release build takes many minutes, so the functions that are there stand for it.
CARGO = """#!/bin/sh
if [ "$1" = run ]; then
  while [ "$1" != -- ]; do shift; done
  shift && exec beanpole "$@"
fi
while [ "$1" != --lambda-dir ]; do shift; done
mkdir -p "$2" && cp -R release/functions/arm64/* "$2"
"""


def unpack_release(folder: Path) -> None:
    """The archive that RELEASE names, or else the debug build with tiny functions."""
    folder.mkdir()
    if archive := os.environ.get("RELEASE"):
        tar = ["tar", "-xf", archive, "--strip-components=1", f"--directory={folder}"]
        subprocess.run(tar, check=True)
    else:
        shutil.copy(BEANPOLE, folder)
        make_functions(folder / "functions/arm64", 183)
        make_functions(folder / "functions/x86_64", 62)


@pytest.fixture
def account(
    tmp_path: Path, moto: str, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Shell]:
    start_afresh(moto, monkeypatch)
    unpack_release(tmp_path / "release")
    (tmp_path / "release/bash").symlink_to(str(shutil.which("bash")))
    yield Shell(tmp_path).but(
        PATH=str(tmp_path / "release"),
        # moto reads a template's URL as a path only under this name.
        AWS_ENDPOINT_URL=moto.replace("127.0.0.1", "localhost"),
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_MAX_ATTEMPTS="1",
    )
    shutil.rmtree(tmp_path / "release")


def with_tools(account: Shell) -> Shell:
    path = Shell(account.folder).environment()["PATH"]
    return account.but(PATH=f"{account.variables['PATH']}:{path}")


def refusal(account: Shell, command: str, code: int = 1) -> str:
    done = account.attempt(command)
    assert done.returncode == code, done
    return done.stderr


def test_install_twice_and_uninstall(account: Shell) -> None:
    iam = client(account, "iam")
    role = iam.create_role(
        RoleName="service", Path="/service-role/", AssumeRolePolicyDocument="{}"
    )["Role"]["Arn"]
    options = "--architecture x86_64 --pass-roles 'service, arn:aws:iam::1:role/web'"
    shown = account.run(f"{INSTALL} {options} --region us-east-1").splitlines()
    made, parameters = outputs(), dict(stacks()["beanpole"].parameters)
    assert parameters["PassRoles"] == f"{role},arn:aws:iam::1:role/web"
    assert "  add Table (AWS::DynamoDB::Table)" in shown
    assert ["Bucket", made["Bucket"]] in map(str.split, shown)
    assert shown[-1] == "Next: beanpole import APPLICATION config --region us-east-1"
    assert_runs(account, "x86_64")
    assert function(account, "beanpole-reconcile")["Environment"]["Variables"] == {
        "BEANPOLE_BUCKET": made["Bucket"],
        "BEANPOLE_TABLE": made["Table"],
        "BEANPOLE_OBSERVE_ONLY": "false",
    }

    again = account.json(f"{INSTALL} --json")
    assert (again["changes"], again["next"]) == ([], "beanpole doctor")
    assert stacks()["beanpole"].parameters == parameters

    holder = {"RoleName": "service", "PolicyArn": made["OperatorPolicy"]}
    iam.attach_role_policy(**holder)
    assert "OperatorPolicy from service" in refusal(account, "beanpole uninstall --yes")
    iam.detach_role_policy(**holder)
    assert "pass --yes" in refusal(account, "beanpole uninstall", 2)
    told = account.run("beanpole uninstall --yes")
    assert f"The bucket {made['Bucket']} and the table {made['Table']} stay" in told
    assert stacks() == {}
    assert client(account, "lambda").list_functions()["Functions"] == []
    buckets = client(account, "s3").list_buckets()["Buckets"]
    assert [bucket["Name"] for bucket in buckets] == [made["Bucket"]]
    assert client(account, "dynamodb").list_tables()["TableNames"] == [made["Table"]]


def test_a_stack_that_only_observes_is_later_let_act(account: Shell) -> None:
    def observes() -> str:
        variables = function(account, "beanpole-reconcile")["Environment"]["Variables"]
        return str(variables["BEANPOLE_OBSERVE_ONLY"])

    assert "It only observes" in account.run(f"{INSTALL} --observe-only")
    assert observes() == "true"
    assert "It only observes" not in account.run(f"{INSTALL} --no-observe-only")
    assert observes() == "false"


def test_it_upgrades_a_stack_that_the_aws_cli_made(account: Shell) -> None:
    template = (ROOT / "infra/template.yaml").read_text().split("\n  Version:\n")[0]
    account.write("infra/template.yaml", template)
    make_functions(account.folder / "target/lambda", 62, "0.1.0")
    # The commands of the first release's infra/deploy.
    aws = with_tools(account)
    aws.run(
        "aws cloudformation deploy --stack-name beanpole-code"
        f" --template-file '{ROOT}/infra/code-bucket.yaml'"
    )
    code = outputs("beanpole-code")["Bucket"]
    aws.run(
        "aws cloudformation package --template-file infra/template.yaml"
        f" --s3-bucket {code} --output-template-file packaged.yaml"
        " && aws cloudformation deploy --stack-name beanpole --template-file packaged.yaml"
        f" --s3-bucket {code} --capabilities CAPABILITY_IAM"
        " --parameter-overrides Architecture=x86_64 ObserveOnly=true"
    )
    before = outputs()
    done = account.attempt(INSTALL)
    assert f"Installing {VERSION} over 0.1.0 for x86_64" in done.stderr
    assert "It only observes" in done.stdout, done
    assert outputs().items() > before.items()
    assert_runs(account, "x86_64")

    item = {"pk": {"S": "RUN#"}, "sk": {"S": "resync"}, "v": {"N": "99"}}
    client(account, "dynamodb").put_item(TableName=before["Table"], Item=item)
    assert "has format 99" in refusal(account, INSTALL)


def test_a_failure_is_named_and_the_next_run_starts_afresh(
    account: Shell, monkeypatch: pytest.MonkeyPatch
) -> None:
    execute = CloudFormationBackend.execute_change_set

    def failing(self: Any, change_set_name: str, **named: Any) -> None:
        execute(self, change_set_name, **named)
        if stack := stacks().get("beanpole"):
            stack.resource_map.delete()
            stack.resource_map._parsed_resources.clear()
            stack.template = '{"Resources": {}}'
            stack._parse_template()
            stack.output_map = stack._create_output_map()
            stack.status = "ROLLBACK_COMPLETE"
            for name, why in [
                ("Table", "Resource creation cancelled"),
                ("Topic", "No"),
            ]:
                ids = stack.stack_id, stack.name, name, name, "AWS::Any::Thing"
                stack.events.append(Event(*ids, "CREATE_FAILED", why, None))

    with monkeypatch.context() as patch:
        patch.setattr(CloudFormationBackend, "execute_change_set", failing)
        assert refusal(account, INSTALL).endswith("run it again: Topic: No\n")
    account.run(INSTALL)
    assert_runs(account, "arm64")


def test_an_error_without_words_gives_its_status(
    account: Shell, monkeypatch: pytest.MonkeyPatch
) -> None:
    gateway = 502, {"status": 502}, "<html>Bad Gateway</html>"
    monkeypatch.setattr(CloudFormationResponse, "describe_stacks", lambda _: gateway)
    assert "DescribeStacks failed: HTTP status 502" in refusal(account, INSTALL)


def test_a_resource_that_fails_validation_is_named(
    account: Shell, monkeypatch: pytest.MonkeyPatch
) -> None:
    def answer(operation: str, members: str) -> None:
        body = f"<{operation}Result>{members}</{operation}Result>"
        body = f"<{operation}Response>{body}</{operation}Response>"
        name = xform_name(operation)
        monkeypatch.setattr(CloudFormationResponse, name, lambda _: body, raising=False)

    reason = "The following hook(s)/validation failed"
    answer(
        "DescribeChangeSet",
        f"<Status>FAILED</Status><StatusReason>{reason}</StatusReason>",
    )
    assert reason in refusal(account, INSTALL)
    answer(
        "DescribeEvents",
        "<OperationEvents><member><LogicalResourceId>Bucket</LogicalResourceId>"
        "<ValidationStatusReason>It exists</ValidationStatusReason>"
        "</member></OperationEvents>",
    )
    assert refusal(account, INSTALL).endswith("Bucket: It exists\n")


def test_a_second_run_takes_up_what_an_interrupted_one_left(
    account: Shell, monkeypatch: pytest.MonkeyPatch
) -> None:
    proposal = {
        "StackName": "beanpole",
        "ChangeSetName": "left",
        "ChangeSetType": "CREATE",
    }
    empty = '{"Resources": {}}'
    client(account, "cloudformation").create_change_set(TemplateBody=empty, **proposal)
    # With no stack for the code, it may be someone else's.
    assert "there is no stack" in refusal(account, "beanpole uninstall --yes")
    account.run(INSTALL)

    describe = CloudFormationBackend.describe_stacks
    statuses = ["UPDATE_COMPLETE", "UPDATE_IN_PROGRESS", "UPDATE_IN_PROGRESS"]

    def ending(self: Any, name: str) -> Any:
        if statuses:
            stacks()["beanpole"].status = statuses.pop()
        return describe(self, name)

    monkeypatch.setattr(CloudFormationBackend, "describe_stacks", ending)
    done = account.attempt(INSTALL)
    assert done.returncode == 0 and "waiting for that to end" in done.stderr, done
    stacks()["beanpole"].status = "UPDATE_ROLLBACK_FAILED"
    assert "repair it" in refusal(account, INSTALL)

    client(account, "cloudformation").delete_stack(StackName="beanpole")
    account.run("beanpole uninstall --yes")
    assert stacks() == {}


@pytest.mark.parametrize("name", ["beanpole", "beanpole-code"])
def test_someone_elses_stack_is_left_alone(account: Shell, name: str) -> None:
    theirs = '{"Description": "A shop", "Resources": {}}'
    client(account, "cloudformation").create_stack(StackName=name, TemplateBody=theirs)
    for command in (INSTALL, "beanpole uninstall --yes"):
        assert f"{name} is not beanpole's" in refusal(account, command)
    assert list(stacks()) == [name]


def test_what_is_wrong_is_refused_before_anything_is_made(account: Shell) -> None:
    make_functions(account.folder / "old", 183, "0.1.0")
    account.write("torn/beanpole-register/bootstrap.zip", "PK")
    for options, code, message in [
        ("--regoin x", 2, "unexpected argument"),
        ("--profile --observe-only", 2, "a value is required"),
        ("--observe-only=false", 2, "unexpected value"),
        ("--architecture amd64", 2, "arm64, x86_64"),
        ("--stack my_stack", 2, "letters, digits and hyphens"),
        ("--pass-roles 'aws-*'", 2, "no wildcard"),
        ("--pass-roles arn:junk", 2, "role/NAME"),
        ("--permissions-boundary MyBoundary", 2, "policy/NAME"),
        ("--extra-deploy-policy arn:aws:iam::1:role/web", 2, "policy/NAME"),
        ("--pass-roles missing", 1, "role missing"),
        ("--from nowhere", 1, "the `functions` folder"),
        ("--from torn", 1, "holds no function"),
        ("--from old", 1, f"not of release {VERSION}"),
        ("--from release/functions/x86_64", 1, "not built for arm64"),
    ]:
        assert message in refusal(account, f"{INSTALL} {options}", code)
    signed_out = account.but(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None)
    assert "credentials" in refusal(signed_out, INSTALL)
    assert stacks() == {}


def test_from_source_and_then_one_function_with_cargo_lambda(account: Shell) -> None:
    shell = with_tools(account).but(BEANPOLE_STACK="ours")
    shutil.copytree(ROOT / "infra", shell.folder / "infra")
    shell.write("bin/cargo", CARGO)
    shell.run("chmod +x bin/cargo; PATH=$PWD/bin:$PATH infra/deploy")
    assert sorted(stacks()) == ["ours", "ours-code"]

    before = function(shell, "ours-reconcile")
    shell.run(
        f"python -m zipfile -e '{function_zip('beanpole-cleanup')}' lambda/beanpole-reconcile"
        " && cargo lambda deploy --binary-name beanpole-reconcile ours-reconcile"
        f" --manifest-path '{ROOT}/Cargo.toml' --lambda-dir lambda"
        " --endpoint-url $AWS_ENDPOINT_URL --region us-east-1"
    )
    after = function(shell, "ours-reconcile")
    assert after["CodeSha256"] != before["CodeSha256"]
    for key in ("Role", "MemorySize", "Timeout", "Environment", "Description"):
        assert after[key] == before[key]


def on_a_terminal(shell: Shell, answers: str) -> subprocess.CompletedProcess[str]:
    """Runs `install` with these answers typed ahead. Its questions are in `stderr`."""
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answers.encode())
    done = subprocess.run(
        [BEANPOLE, "install", "--from", "functions"],
        cwd=shell.folder,
        env=shell.environment(),
        stdin=terminal,
        stderr=terminal,
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    done.stderr = os.read(keyboard, 1 << 16).decode()
    os.close(keyboard)
    os.close(terminal)
    return done


def test_on_a_terminal_it_asks_which_applications_and_before_it_grants(
    shell: Shell,
) -> None:
    def roles() -> str:
        query = "Stacks[0].Parameters[?ParameterKey=='PassRoles'].ParameterValue"
        describe = "aws cloudformation describe-stacks --stack-name beanpole"
        return shell.run(f'{describe} --query "{query}" --output text')

    make_functions(shell.folder / "functions", 183)
    shell.run(
        "aws elasticbeanstalk update-environment --environment-name shop-prod"
        " --option-settings Namespace=aws:autoscaling:launchconfiguration,"
        "OptionName=IamInstanceProfile,Value=aws-elasticbeanstalk-ec2-role"
    )
    until(lambda: shell.runs("shop-prod"), "legacy")
    declined = on_a_terminal(shell, "7\n1\nn\n")
    assert "The numbers go from 1 to 1" in declined.stderr, declined
    assert "ec2-role, for shop-prod" in declined.stdout
    assert (declined.returncode, roles()) == (1, "")
    agreed = on_a_terminal(shell, "1\ny\ny\ny\n")
    assert agreed.returncode == 0, agreed
    assert roles().endswith(":role/aws-elasticbeanstalk-ec2-role")
