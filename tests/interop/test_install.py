"""infra/deploy, cargo-lambda's deploy and the uninstall page, with the real AWS CLI against moto.

moto checks far less than CloudFormation, and skips the kinds of resource that it lacks.
"""

import base64
import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import pytest
from harness import FUNCTIONS, ROOT, Shell, blocks, function_zip
from moto.cloudformation.models import CloudFormationBackend, Stack
from samtranslator.translator.transform import transform

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse")

# The release build takes many minutes, so the debug build stands where it would be written.
CARGO = f"""#!/bin/sh
while [ "$1" != --lambda-dir ]; do shift; done
mkdir -p "$2" && cp -R '{ROOT}'/target/interop/* "$2"
"""


@pytest.fixture
def account(tmp_path: Path, moto: str, monkeypatch: pytest.MonkeyPatch) -> Shell:
    """Gives moto what it lacks: the SAM transform, a change set's outputs, and
    `RetainExceptOnCreate`, which for a stack that was created is `Retain`."""
    create = CloudFormationBackend.create_change_set
    execute = CloudFormationBackend.execute_change_set

    def transformed(self: Any, template: str, **rest: Any) -> Any:
        template = template.replace("RetainExceptOnCreate", "Retain")
        parsed = Stack.parse_template(template)
        if "Transform" in parsed:
            template = json.dumps(transform(parsed, rest["parameters"], None))
        return create(self, template=template, **rest)

    def refreshed(self: Any, *arguments: Any, **named: Any) -> None:
        execute(self, *arguments, **named)
        for stack in self.stacks.values():
            stack._parse_template()
            stack.description = stack.template_description
            stack.output_map = stack._create_output_map()

    monkeypatch.setattr(CloudFormationBackend, "create_change_set", transformed)
    monkeypatch.setattr(CloudFormationBackend, "execute_change_set", refreshed)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    shutil.copytree(ROOT / "infra", tmp_path / "infra")
    return Shell(tmp_path).but(
        # moto reads a template's URL as a path only under this name.
        AWS_ENDPOINT_URL=moto.replace("127.0.0.1", "localhost"),
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_MAX_ATTEMPTS="1",
    )


def deploy(shell: Shell, options: str) -> str:
    shell.write("bin/cargo", CARGO)
    return shell.run(f"chmod +x bin/cargo; PATH=$PWD/bin:$PATH infra/deploy {options}")


def configuration(shell: Shell, name: str) -> Any:
    return shell.json(f"aws lambda get-function-configuration --function-name {name}")


def test_install_update_a_function_and_uninstall(account: Shell) -> None:
    role = account.run(
        "aws iam create-role --role-name service --path /service-role/"
        " --assume-role-policy-document {} --query Role.Arn --output text"
    )
    shown = deploy(account, "--architecture x86_64 --pass-roles service")
    (stack,) = account.json("aws cloudformation describe-stacks --stack-name beanpole")[
        "Stacks"
    ]
    parameters = {p["ParameterKey"]: p["ParameterValue"] for p in stack["Parameters"]}
    outputs = {o["OutputKey"]: o["OutputValue"] for o in stack["Outputs"]}
    assert parameters["PassRoles"] == role
    assert ["Bucket", outputs["Bucket"]] in map(str.split, shown.splitlines())
    for name in FUNCTIONS:
        function = configuration(account, name)
        digest = hashlib.sha256(function_zip(name).read_bytes()).digest()
        assert function["CodeSha256"] == base64.b64encode(digest).decode()
        assert function["Runtime"] == "provided.al2023"
        assert function["Environment"]["Variables"] == {
            "BEANPOLE_BUCKET": outputs["Bucket"],
            "BEANPOLE_TABLE": outputs["Table"],
            "BEANPOLE_OBSERVE_ONLY": "false",
        }

    before = configuration(account, "beanpole-reconcile")
    account.run(
        f"python -m zipfile -e '{function_zip('beanpole-cleanup')}' lambda/beanpole-reconcile"
        f" && cargo lambda deploy beanpole-reconcile --manifest-path '{ROOT}/Cargo.toml'"
        " --lambda-dir lambda --endpoint-url $AWS_ENDPOINT_URL --region us-east-1"
    )
    after = configuration(account, "beanpole-reconcile")
    assert after["CodeSha256"] != before["CodeSha256"]
    for key in ("Role", "MemorySize", "Timeout", "Environment", "Description"):
        assert after[key] == before[key]

    account.run(blocks("uninstall", "sh")[0])
    assert account.json("aws cloudformation describe-stacks")["Stacks"] == []
    assert account.json("aws lambda list-functions")["Functions"] == []
    assert account.json("aws s3api list-buckets --query 'Buckets[].Name'") == [
        outputs["Bucket"]
    ]
    assert account.json("aws dynamodb list-tables")["TableNames"] == [outputs["Table"]]
