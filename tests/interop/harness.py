"""Runs real programs against stand-ins on loopback."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
import tomllib
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
TARGET = ROOT / "target"
BEANPOLE = TARGET / "debug/beanpole"
WORKSPACE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]
VERSION = WORKSPACE["package"]["version"]
BUCKET = "beanpole-sandbox"
FUNCTIONS = ["beanpole-register", "beanpole-reconcile", "beanpole-cleanup"]
VARIABLES = "aws:elasticbeanstalk:application:environment"
NO_NAMES = {"BEANPOLE_BUCKET": None, "BEANPOLE_TABLE": None}
PATIENCE = 180
EB_PROJECT = """
branch-defaults: {default: {environment: shop-prod}}
global: {application_name: shop, default_region: us-east-1, workspace_type: Application,
  default_platform: Python 3.13, sc: null}
"""


@dataclass
class Shell:
    """A folder, and variables. Nothing of the caller's AWS configuration is inherited."""

    folder: Path
    variables: dict[str, str] = field(default_factory=dict)

    def but(self, **changes: str | None) -> "Shell":
        merged = self.variables | changes
        return replace(self, variables={k: v for k, v in merged.items() if v})

    def environment(self) -> dict[str, str]:
        tools = [BEANPOLE.parent, Path(sys.executable).parent, TARGET / "conda/bin"]
        return {
            "PATH": os.pathsep.join([*map(str, tools), os.environ["PATH"]]),
            "HOME": str(self.folder),
            "CARGO_HOME": os.environ.get("CARGO_HOME", str(Path.home() / ".cargo")),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "AWS_EC2_METADATA_DISABLED": "true",
            "CHECKPOINT_DISABLE": "1",
            "DO_NOT_TRACK": "1",
        } | self.variables

    def attempt(self, command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-euo", "pipefail", "-c", command],
            cwd=self.folder,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE * 2,
            check=False,
        )

    def run(self, command: str) -> str:
        done = self.attempt(command)
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout.strip()

    def json(self, command: str) -> Any:
        return json.loads(self.run(command))

    def eb(self, arguments: str) -> str:
        script = Path(__file__).with_name("offline_eb.py")
        return self.run(f"python {shlex.quote(str(script))} {arguments}")

    @contextmanager
    def background(self, name: str, *command: str | Path) -> Iterator[Path]:
        """Yields the file that takes its standard output. Errors go to NAME.err."""
        output = self.folder / f"{name}.out"
        with output.open("w") as out, output.with_suffix(".err").open("w") as err:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment(), stdout=out, stderr=err
            )
        try:
            yield output
        finally:
            process.kill()
            process.wait()

    def write(self, name: str, text: str) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def bundle(self, label: str) -> str:
        with zipfile.ZipFile(self.folder / f"{label}.zip", "w") as bundle:
            for path in (ROOT / "examples/shop/app").glob("*.*"):
                bundle.write(path, path.name)
            bundle.writestr("RELEASE", label)
        return f"{label}.zip"

    def describe(self, name: str) -> Any:
        (environment,) = self.json(
            "aws elasticbeanstalk describe-environments --no-include-deleted"
            f" --environment-names {name}"
        )["Environments"]
        return environment

    def runs(self, name: str) -> str | None:
        environment = self.describe(name)
        ready = environment["Status"] == "Ready"
        return environment.get("VersionLabel") if ready else None

    def variables_of(self, application: str, name: str) -> dict[str, str]:
        sets = self.json(
            "aws elasticbeanstalk describe-configuration-settings"
            f" --application-name {application} --environment-name {name}"
        )["ConfigurationSettings"]
        (deployed,) = (s for s in sets if s["DeploymentStatus"] == "deployed")
        options = deployed["OptionSettings"]
        return {
            o["OptionName"]: o["Value"] for o in options if o["Namespace"] == VARIABLES
        }

    def edit_template(self, greeting: str) -> None:
        self.run(
            "aws elasticbeanstalk update-configuration-template"
            " --application-name shop --template-name web --option-settings"
            f" Namespace={VARIABLES},OptionName=GREETING,Value={greeting}"
        )


def until(look: Callable[[], object], wanted: object = True) -> None:
    deadline = time.monotonic() + PATIENCE
    while (seen := look()) != wanted:
        assert time.monotonic() < deadline, f"still {seen!r}, not {wanted!r}"
        time.sleep(0.3)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def sandbox(folder: Path, *options: str) -> Iterator[Shell]:
    """A shell into which the lines that `beanpole sandbox` prints have been pasted."""
    assert BEANPOLE.exists(), "run this through .ci/run, which builds beanpole"
    shell = Shell(folder)
    with shell.background("sandbox", BEANPOLE, "sandbox", *options) as output:
        until(lambda: "Paste" in output.with_suffix(".err").read_text())
        lines = shell.run(f"source {output.name}; env").splitlines()
        ours = (line for line in lines if line.startswith(("AWS_", "BEANPOLE_")))
        yield shell.but(**dict(line.split("=", 1) for line in ours))


def function_zip(name: str) -> Path:
    path = Path(os.environ.get("FUNCTIONS", TARGET / "interop"), name, "bootstrap.zip")
    assert path.exists(), "run this through .ci/run, which builds the functions"
    return path


def link_provider(folder: Path) -> None:
    """Puts the AWS provider where `tofu init -plugin-dir plugins` finds it."""
    # conda-forge files the provider under Terraform's registry, and OpenTofu looks under its own.
    shutil.copytree(
        TARGET / "conda/plugins/registry.terraform.io",
        folder / "plugins/registry.opentofu.org",
        copy_function=os.symlink,
    )


def blocks(page: str, language: str) -> list[str]:
    text = (ROOT / "docs" / f"{page}.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
