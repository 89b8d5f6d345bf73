"""What moto lacks for deploying the stack, and stand-ins for the functions that it deploys."""

import base64
import hashlib
import json
import zipfile
from pathlib import Path
from typing import Any
from urllib.request import urlopen
from xml.etree import ElementTree

import boto3
import pytest
from harness import FUNCTIONS, VERSION, Shell
from moto.cloudformation import parsing
from moto.cloudformation.exceptions import ValidationError
from moto.cloudformation.models import (
    CloudFormationBackend,
    Stack,
    cloudformation_backends,
)
from moto.cloudformation.responses import CloudFormationResponse
from moto.s3.responses import S3Response
from samtranslator.translator.transform import transform

ACCOUNT = "123456789012"
REGION = "us-east-1"


def start_afresh(moto: str, monkeypatch: pytest.MonkeyPatch) -> None:
    """Empties moto, and gives it what it lacks: the SAM transform, `RetainExceptOnCreate`,
    `AWS::NoValue` in a list, and what each `mend_` function says."""
    clean = parsing.clean_json

    def without_no_value(node: Any, resources: Any) -> Any:
        value = clean(node, resources)
        if isinstance(node, list):
            return [item for item in value if item is not None]
        return value

    monkeypatch.setattr(parsing, "clean_json", without_no_value)
    monkeypatch.setenv("AWS_DEFAULT_REGION", REGION)
    mend_conditions(monkeypatch)
    mend_change_sets(monkeypatch)
    mend_direct_calls(monkeypatch)
    mend_new_buckets(monkeypatch)
    urlopen(f"{moto}/moto-api/reset", data=b"").close()


def processed(template: str, parameters: dict[str, str]) -> str:
    """The template as CloudFormation deploys it, with the original in its metadata."""
    # Once a resource is created, the two policies are the same.
    retaining = template.replace("RetainExceptOnCreate", "Retain")
    parsed = Stack.parse_template(retaining)
    if "Transform" not in parsed:
        return retaining
    plain = transform(parsed, dict(parameters), None)
    return json.dumps(plain | {"Metadata": {"Original": template}})


def mend_conditions(monkeypatch: pytest.MonkeyPatch) -> None:
    """An update skips a resource whose condition is false."""
    update = parsing.parse_and_update_resource

    def if_it_exists(name: str, entry: Any, resources: Any, **place: Any) -> Any:
        if resources[name] is None:
            return None
        return update(name, entry, resources, **place)

    monkeypatch.setattr(parsing, "parse_and_update_resource", if_it_exists)


def mend_change_sets(monkeypatch: pytest.MonkeyPatch) -> None:
    """A stack gets the outputs, parameters and tags of a change set that is executed."""
    create = CloudFormationBackend.create_change_set
    execute = CloudFormationBackend.execute_change_set

    def transformed(self: Any, template: str, **rest: Any) -> Any:
        return create(self, template=processed(template, rest["parameters"]), **rest)

    def refreshed(self: Any, change_set_name: str, **named: Any) -> None:
        execute(self, change_set_name, **named)
        change_set = self.describe_change_set(change_set_name)
        stack = change_set.stack
        stack._parse_template()
        stack.description = stack.template_description
        stack.parameters = change_set.parameters
        stack.tags = change_set.tags
        stack.output_map = stack._create_output_map()

    monkeypatch.setattr(CloudFormationBackend, "create_change_set", transformed)
    monkeypatch.setattr(CloudFormationBackend, "execute_change_set", refreshed)


def mend_direct_calls(monkeypatch: pytest.MonkeyPatch) -> None:
    """A transform without a change set needs its capability, and `GetTemplate` gives the original."""
    fetch = CloudFormationResponse._get_stack_from_s3_url

    def transformed(self: Any, url: str) -> str:
        template = str(fetch(self, url))
        if self._get_action() not in ("CreateStack", "UpdateStack"):
            return template
        if "CAPABILITY_AUTO_EXPAND" not in self._get_param("Capabilities", []):
            message = "Requires capabilities : [CAPABILITY_AUTO_EXPAND]"
            raise ValidationError(message=message)
        given = self._get_params_from_list(self._get_param("Parameters", []))
        return processed(template, given)

    def original(self: Any, name: str) -> Any:
        stack = self.get_stack(name)
        return stack.template_dict.get("Metadata", {}).get("Original", stack.template)

    monkeypatch.setattr(CloudFormationResponse, "_get_stack_from_s3_url", transformed)
    monkeypatch.setattr(CloudFormationBackend, "get_template", original)


def mend_new_buckets(monkeypatch: pytest.MonkeyPatch) -> None:
    """A bucket gets the tags that `CreateBucket` gives."""
    put = S3Response._bucket_response_put

    def tagged(self: Any, *request: Any) -> Any:
        reply = put(self, *request)
        if "CreateBucketConfiguration" in str(self.body):
            given = ElementTree.fromstring(self.body).iterfind(".//{*}Tag")
            tags = {it.findtext("{*}Key"): it.findtext("{*}Value") for it in given}
            self.backend.put_bucket_tagging(self.bucket_name, tags)
        return reply

    monkeypatch.setattr(S3Response, "_bucket_response_put", tagged)


def make_functions(folder: Path, machine: int, version: str = VERSION) -> None:
    for name in FUNCTIONS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(folder / name / "bootstrap.zip", "w") as archive:
            header = b"\x7fELF".ljust(18, b"\0") + bytes([machine, 0])
            archive.writestr(
                "bootstrap", header + f"{name} beanpole ({version})".encode()
            )


def client(account: Shell, service: str) -> Any:
    endpoint = account.variables["AWS_ENDPOINT_URL"]
    return boto3.Session("dummy", "dummy").client(service, endpoint_url=endpoint)


def stacks(account: str = ACCOUNT, region: str = REGION) -> dict[str, Any]:
    backend = cloudformation_backends[account][region]
    return {stack.name: stack for stack in backend.stacks.values()}


def outputs(name: str = "beanpole") -> dict[str, str]:
    return {it["OutputKey"]: it["OutputValue"] for it in stacks()[name].outputs}


def function(account: Shell, name: str) -> Any:
    return client(account, "lambda").get_function_configuration(FunctionName=name)


def assert_runs(account: Shell, architecture: str, release: str = "release") -> None:
    for name in FUNCTIONS:
        file = account.folder / release / "functions" / architecture / name
        zipped = (file / "bootstrap.zip").read_bytes()
        digest = base64.b64encode(hashlib.sha256(zipped).digest()).decode()
        assert function(account, name)["CodeSha256"] == digest
