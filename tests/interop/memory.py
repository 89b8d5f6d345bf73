"""Measures the reconcile function's peak memory. docs/performance.md has the method.

The arguments are folders of release builds.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import boto3
from benchmark import SANDBOX, cold, serve
from harness import BUCKET, Shell, sandbox, until

FILES = "aws:elasticbeanstalk:environment:proxy:staticfiles"
# Environments, and the options of their template. The last two are at the limit.
FLEETS = [(200, 20), (2000, 20), (2000, 50), (100, 1000)]


def name(number: int) -> str:
    return f"shop-{number:04}"


def chain(shell: Shell, environments: int, options: int) -> None:
    """Environments that share a template, each `after` the one before."""
    session = boto3.Session("sandbox", "sandbox", region_name="us-east-1")
    url = shell.variables["AWS_ENDPOINT_URL"]
    s3, eb = (session.client(s, endpoint_url=url) for s in ("s3", "elasticbeanstalk"))
    paths = {f"/{number:04}": "static" for number in range(options)}
    held = [{"Namespace": FILES, "OptionName": k, "Value": v} for k, v in paths.items()]
    eb.create_application(ApplicationName="shop")
    stack = eb.list_available_solution_stacks()["SolutionStacks"][0]
    entries: dict[str, Any] = {}
    for number in range(environments):
        eb.create_environment(
            ApplicationName="shop",
            EnvironmentName=name(number),
            SolutionStackName=stack,
            OptionSettings=held,
        )
        after = name(number - 1) if number else None
        entries[name(number)] = {"template": "web", "after": after}
    until(lambda: shell.describe(name(environments - 1))["Status"], "Ready")
    for key, content in [
        ("templates/web.cfg.yml", {"OptionSettings": {FILES: paths}}),
        ("beanpole.yml", {"environments": entries}),
    ]:
        s3.put_object(Bucket=BUCKET, Key=f"shop/{key}", Body=json.dumps(content))


def measure(shell: Shell, build: Path) -> str:
    resync = {"task": "resync"}
    head = {
        "source": "aws.elasticbeanstalk",
        "detail-type": "Health status change",
        "detail": {"ApplicationName": "shop", "EnvironmentName": name(0)},
    }
    function, peaks = [build / "beanpole-reconcile"], []
    for what, payload in ("binding", resync), ("resync", resync), ("event", head):
        _, peak, _ = cold(shell, function, json.dumps(payload).encode())
        peaks.append(f"{what} {peak:.0f} MiB")
    return ", ".join(peaks)


def main(builds: list[Path]) -> None:
    for build in builds:
        for environments, options in FLEETS:
            with (
                tempfile.TemporaryDirectory() as folder,
                # The functions are run only by `measure`.
                serve(lambda *_: b"{}") as port,
                sandbox(
                    Path(folder),
                    *("--empty", "--lambda-url", f"http://127.0.0.1:{port}"),
                    binary=SANDBOX,
                ) as shell,
            ):
                chain(shell, environments, options)
                peaks = measure(shell, build)
            print(f"{build}: {environments} of {options} options: {peaks}", flush=True)


if __name__ == "__main__":
    main([Path(build).resolve() for build in sys.argv[1:]])
