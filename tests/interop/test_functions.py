"""The functions from their zips, each a process behind the Lambda runtime API."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from bridge import Bridge
from harness import (
    BUCKET,
    EB_PROJECT,
    FUNCTIONS,
    ROOT,
    VERSION,
    Shell,
    free_port,
    function_zip,
    listens,
    sandbox,
    until,
)

MANIFEST = """
environments:
  shop-staging: {template: "saved:web", follow: "v*", health: {watch: 0s}}
"""
RETENTION = "retention: {keep_last: 1, keep_days: 0, keep_per_environment: 1}\n"
SECRETS = ["set-by-hand", "secret-from-api", "secret-from-eb", "secret-in-payload"]


@dataclass
class Stack:
    shell: Shell
    bridge: Bridge
    lambda_url: str

    def invoke(self, function: str, payload: object) -> Any:
        self.shell.write("payload.json", json.dumps(payload))
        reply = self.shell.json(
            f"aws lambda invoke --endpoint-url {self.lambda_url} --function-name"
            f" beanpole-{function} --payload fileb://payload.json answer.json"
        )
        answer = json.loads((self.shell.folder / "answer.json").read_text())
        assert "FunctionError" not in reply, answer
        return answer

    def output(self) -> str:
        files = sorted(self.shell.folder.glob("beanpole-*.[oe][ur][tr]"))
        return "".join(path.read_text() for path in files)

    def logs(self) -> list[Any]:
        return [json.loads(line) for line in self.output().splitlines()]

    def count(self, metric: str) -> int:
        return sum(line.get(metric, 0) for line in self.logs() if "_aws" in line)

    def labels(self) -> set[str]:
        return set(
            self.shell.json(
                "aws elasticbeanstalk describe-application-versions"
                " --query 'ApplicationVersions[].VersionLabel'"
            )
        )

    def upload(self, label: str) -> None:
        self.shell.run(f"aws s3 cp {self.shell.bundle(label)} s3://{BUCKET}/shop/")

    def manage(self, manifest: str) -> None:
        self.shell.write("beanpole.yml", manifest)
        self.shell.run(f"aws s3 cp beanpole.yml s3://{BUCKET}/shop/")

    def greeting(self) -> str | None:
        return self.shell.variables_of("shop", "shop-staging").get("GREETING")


def unpack(name: str, folder: Path) -> Path:
    with zipfile.ZipFile(function_zip(name)) as archive:
        path = Path(archive.extract("bootstrap", folder / name))
        # Lambda keeps the archive's permissions, and so runs only what is executable there.
        path.chmod(archive.getinfo("bootstrap").external_attr >> 16)
    return path


@pytest.fixture
def stack(tmp_path: Path, moto: str) -> Iterator[Stack]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    watch = [
        "cargo",
        "lambda",
        "watch",
        "--only-lambda-apis",
        "--invoke-address",
        "127.0.0.1",
    ]
    options = ["--invoke-port", str(port), "--manifest-path", str(ROOT / "Cargo.toml")]
    binaries = {name: unpack(name, tmp_path) for name in FUNCTIONS}
    with ExitStack() as running:
        running.enter_context(Shell(tmp_path).background("watch", *watch, *options))
        until(lambda: listens(port))
        shell = running.enter_context(sandbox(tmp_path, "--lambda-url", url))
        bridge = Bridge(moto, shell.variables["AWS_ENDPOINT_URL"])
        shell = shell.but(AWS_ENDPOINT_URL=running.enter_context(bridge.serve()))
        for name, binary in binaries.items():
            function = shell.but(
                AWS_ACCESS_KEY_ID=name,
                AWS_LAMBDA_RUNTIME_API=f"{url}/.rt/{name}",
                AWS_LAMBDA_FUNCTION_NAME=name,
                AWS_LAMBDA_FUNCTION_VERSION="$LATEST",
                AWS_LAMBDA_FUNCTION_MEMORY_SIZE="512",
            )
            emulator = os.environ.get("EMULATOR", "").split()
            running.enter_context(function.background(name, *emulator, binary))
        stack = Stack(shell, bridge, url)
        yield stack
        print(stack.output())


def test_a_function_calls_nothing_until_an_event_is_for_it(stack: Stack) -> None:
    for function in ("register", "cleanup", "reconcile"):
        assert stack.invoke(function, {"source": "nobody"}) == {}
    assert stack.bridge.calls == []
    stack.invoke("reconcile", {"task": "tick"})
    assert ("beanpole-reconcile", "dynamodb") in stack.bridge.calls


def test_a_function_is_one_that_install_takes(tmp_path: Path) -> None:
    for name in FUNCTIONS:
        assert f"beanpole ({VERSION})".encode() in unpack(name, tmp_path).read_bytes()


@pytest.mark.skipif("FUNCTIONS" not in os.environ, reason="for a release's functions")
def test_a_function_is_one_that_lambda_can_load(tmp_path: Path) -> None:
    for name in FUNCTIONS:
        binary = unpack(name, tmp_path).read_bytes()
        # provided.al2023 has glibc 2.34.
        assert max(map(int, re.findall(rb"GLIBC_2\.(\d+)", binary))) <= 34


def test_a_bad_message_fails_alone(stack: Stack) -> None:
    # Written past the bridge, so that only the batch below tells of it.
    path = stack.shell.folder / stack.shell.bundle("v1")
    stack.bridge.moto_s3.upload_file(path, BUCKET, "shop/v1.zip")
    sample = ROOT / "events/register/sqs-s3-object-created.json"
    (good,) = json.loads(sample.read_text())["Records"]
    bad = good | {"messageId": "bad", "body": "{secret-in-payload"}

    answer = stack.invoke("register", {"Records": [bad, good]})

    assert answer == {"batchItemFailures": [{"itemIdentifier": "bad"}]}
    assert "v1" in stack.labels()
    assert [line["id"] for line in stack.logs() if line.get("level") == "ERROR"] == [
        "bad"
    ]
    assert "secret-in-payload" not in stack.output()


def test_upload_deploy_reload_and_clean_up(stack: Stack) -> None:
    shell = stack.shell
    stack.manage(MANIFEST)
    stack.upload("v1")
    until(lambda: shell.runs("shop-staging"), "v1")
    shell.run("beanpole wait shop-staging")

    shell.edit_template("secret-from-api")
    until(stack.greeting, "secret-from-api")
    shell.run("beanpole wait shop-staging")

    # `eb config put` only writes to Beanstalk's bucket, which the tick looks at.
    project = Shell(shell.folder / "project", shell.variables)
    project.write(".elasticbeanstalk/config.yml", EB_PROJECT)
    project.write("application.py", "")
    project.eb("config get web")
    saved = project.folder / ".elasticbeanstalk/saved_configs/web.cfg.yml"
    saved.write_text(saved.read_text().replace("secret-from-api", "secret-from-eb"))
    project.eb("config put web")
    stack.invoke("reconcile", {"task": "tick"})
    until(stack.greeting, "secret-from-eb")

    # Production is not in the manifest, and someone else deploys to it.
    stack.upload("hotfix")
    until(lambda: "hotfix" in stack.labels())
    project.eb("deploy shop-prod --version hotfix")
    until(lambda: "hotfix" in shell.run("beanpole history shop-prod"))
    project.eb("deploy shop-prod --label by-hand")
    until(lambda: "by-hand" in shell.run("beanpole history shop-prod"))
    assert shell.variables_of("shop", "shop-prod") == {"API_KEY": "set-by-hand"}

    for label in ("v2", "v3"):
        shell.run(f"beanpole push shop {shell.bundle(label)} --wait")
    stack.manage(MANIFEST + RETENTION)
    stack.invoke(
        "cleanup", json.loads((ROOT / "events/cleanup/scheduler.json").read_text())
    )
    # Only the ledger knows that production ran hotfix, and staging v2, before.
    kept = {"legacy", "hotfix", "by-hand", "v2", "v3"}
    assert stack.labels() == kept
    stack.invoke("reconcile", {"task": "resync"})
    stack.upload("marker")
    until(stack.labels, kept | {"marker"})

    until(lambda: stack.count("VersionsRegistered"), 5)
    assert stack.count("VersionsDeleted") == 1
    assert stack.count("RolloutsSucceeded") == stack.count("RolloutsStarted") >= 5
    for line in stack.logs():
        if "_aws" in line:
            check_embedded_metrics(line)
        else:
            assert line["level"] == "INFO", line
            assert line["span"]["request"]
    ledger = shell.run(f"aws dynamodb scan --table-name {BUCKET}")
    assert "shop-staging" in ledger
    for secret in SECRETS:
        assert secret not in stack.output() + ledger


def check_embedded_metrics(line: Any) -> None:
    assert isinstance(line["_aws"]["Timestamp"], int)
    (directive,) = line["_aws"]["CloudWatchMetrics"]
    assert directive["Namespace"] == "beanpole"
    assert [[line[name] for name in names] for names in directive["Dimensions"]] == [
        [BUCKET]
    ]
    assert all(line[metric["Name"]] > 0 for metric in directive["Metrics"])
