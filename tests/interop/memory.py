"""Measures the reconcile function's peak memory. docs/dev/performance.md has the method.

The arguments are folders of release builds.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import boto3
from benchmark import cold, serve
from harness import BUCKET, Shell, sandbox, until

FILES = "aws:elasticbeanstalk:environment:proxy:staticfiles"
# Environments, the options of each, and how many templates they take those from. The last is at the
# limits.
FLEETS = [(200, 20, 1), (100, 1000, 40)]


def name(number: int) -> str:
    return f"shop-{number:04}"


def chain(shell: Shell, environments: int, options: int, templates: int) -> None:
    """Environments that share templates, each `after` the one before."""
    session = boto3.Session("sandbox", "sandbox", region_name="us-east-1")
    url = shell.variables["AWS_ENDPOINT_URL"]
    s3, eb = (session.client(s, endpoint_url=url) for s in ("s3", "elasticbeanstalk"))
    value = "static" if templates == 1 else "v" * 130
    paths = {f"/{number:04}": value for number in range(options)}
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
        entries[name(number)] = {"template": f"web{number % templates}", "after": after}
        if templates > 1 and number < 32:
            entries[name(number)]["settings"] = "*paths"
    until(lambda: shell.describe(name(environments - 1))["Status"], "Ready")
    settings = json.dumps({FILES: paths})
    for number in range(templates):
        key = f"shop/templates/web{number}.cfg.yml"
        s3.put_object(Bucket=BUCKET, Key=key, Body=f"OptionSettings: {settings}")
    listed = json.dumps(entries).replace('"*paths"', "*paths")
    manifest = f"x-paths: &paths {settings}\nenvironments: {listed}"
    s3.put_object(Bucket=BUCKET, Key="shop/beanpole.yml", Body=manifest)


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
        for environments, options, templates in FLEETS:
            with (
                tempfile.TemporaryDirectory() as folder,
                # The functions are run only by `measure`.
                serve(lambda *_: b"{}") as port,
                sandbox(
                    Path(folder),
                    *("--empty", "--lambda-url", f"http://127.0.0.1:{port}"),
                ) as shell,
            ):
                chain(shell, environments, options, templates)
                peaks = measure(shell, build)
            print(build, environments, options, templates, peaks, flush=True)


if __name__ == "__main__":
    main([Path(build).resolve() for build in sys.argv[1:]])
