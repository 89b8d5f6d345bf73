"""The commands in the docs and the example workflows, as they are written there.

tests/suite/manual/ follows the rest of each guide, which needs no shell.
"""

import json
import shutil
from pathlib import Path

import yaml
from harness import (
    BUCKET,
    NO_NAMES,
    ROOT,
    VARIABLES,
    Shell,
    blocks,
    until,
)

WORKFLOW = ROOT / "examples/github-actions/release.yml"
COMMIT = "git add . && git -c user.name=test -c user.email=test@example.com commit -m x"


def test_getting_started(shell: Shell) -> None:
    shell = shell.but(**NO_NAMES)
    _, four, release, edit = blocks("getting-started", "sh")
    shutil.make_archive(str(shell.folder / "v1"), "zip", ROOT / "examples/shop/app")
    updates = "aws elasticbeanstalk describe-events --environment-name"

    before = shell.run(f"{updates} shop-prod"), shell.run(f"{updates} shop-staging")
    install, *rest = four.splitlines()
    assert install.startswith("beanpole install") and len(rest) == 3
    shell.run("\n".join(rest))
    shell.run("beanpole wait shop-staging && beanpole plan shop --check")
    assert shell.run(f"{updates} shop-staging") == before[1]

    gate_production(shell, {"shop-staging": {"follow": "*"}, "shop-prod": {}})
    assert "v1" in shell.run(release).splitlines()
    assert shell.runs("shop-staging") == "v1"
    assert shell.run(f"{updates} shop-prod") == before[0]

    add_variable(shell, "GREETS")
    shell.run(edit)
    for name in ("shop-staging", "shop-prod"):
        assert shell.variables_of("shop", name)["GREETS"] == "yes"


def gate_production(shell: Shell, gates: dict[str, dict[str, object]]) -> None:
    """Puts the keys in place of the imported `version` lines, with no watch to wait for."""
    file = shell.folder / "config/beanpole.yml"
    manifest = yaml.safe_load(file.read_text())
    for name, entry in manifest["environments"].items():
        del entry["version"]
        entry |= gates[name] | {"health": {"watch": "0s"}}
    file.write_text(yaml.safe_dump(manifest))


def add_variable(shell: Shell, name: str) -> None:
    file = shell.folder / "config/templates/shared.cfg.yml"
    template = yaml.safe_load(file.read_text())
    template["OptionSettings"].setdefault(VARIABLES, {})[name] = "yes"
    file.write_text(yaml.safe_dump(template))


def test_a_script_answers_a_check(shell: Shell) -> None:
    manifest = yaml.safe_load(blocks("guides/checks", "yaml")[0])
    manifest["environments"]["shop-staging"]["health"] = {"watch": "0s"}
    shell.write("config/beanpole.yml", yaml.safe_dump(manifest))
    shell.run("beanpole apply shop config")
    shell.bundle("v2")
    shell.write("smoke-test", '#!/bin/sh\necho "$1" >tested')
    (shell.folder / "smoke-test").chmod(0o755)

    _, script = blocks("guides/checks", "sh")
    shell.run(script)
    assert shell.runs("shop-staging") == "v2"
    tested = (shell.folder / "tested").read_text()
    assert shell.describe("shop-staging")["CNAME"] in tested


def test_a_role_for_github_is_made(shell: Shell, moto: str) -> None:
    shell = shell.but(AWS_ENDPOINT_URL=moto)
    shutil.copy(WORKFLOW.with_name("trust.json"), shell.folder)
    statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}
    document = {"Version": "2012-10-17", "Statement": [statement]}
    shell.write("viewer.json", json.dumps(document))
    policy = shell.json(
        "aws iam create-policy --policy-name viewer --policy-document file://viewer.json"
    )["Policy"]["Arn"]

    _, _, role = blocks("guides/git-and-ci", "sh")
    shell.but(VIEWER_POLICY=policy).run(role)
    attached = "aws iam list-attached-role-policies --role-name beanpole-plan"
    assert policy in shell.run(attached)


def test_the_workflow_plans_a_pull_request_and_applies_its_merge(shell: Shell) -> None:
    file = WORKFLOW.with_name("config.yml")
    workflow = yaml.safe_load(file.read_text())
    shell.run("beanpole import shop config")
    gate_production(shell, {"shop-staging": {}, "shop-prod": {"approval": "always"}})
    add_variable(shell, "MERGED")
    shell.run(f"git init && {COMMIT}")
    runner = shell.but(GITHUB_STEP_SUMMARY="summary", **workflow["env"])
    plan, apply = (
        workflow["jobs"][job]["steps"][-1]["run"] for job in ("plan", "apply")
    )

    runner.run(plan)
    assert "MERGED" in (shell.folder / "summary").read_text()
    runner.run(apply)
    assert shell.variables_of("shop", "shop-staging")["MERGED"] == "yes"
    shell.write("config/beanpole.yml", "environments: {shop-prdo: {}}")
    assert [runner.attempt(step).returncode for step in (plan, apply)] == [1, 1]


def test_the_workflow_pushes_tests_and_answers(shell: Shell, tmp_path: Path) -> None:
    """tests/suite/cli/sharing.rs takes the same manifests on to production."""
    workflow = yaml.safe_load(WORKFLOW.read_text())
    manifest = yaml.safe_load((WORKFLOW.parent / "staging/beanpole.yml").read_text())
    manifest["environments"]["shop-staging"]["health"] = {"watch": "0s"}
    shell.write("beanpole.yml", yaml.safe_dump(manifest))
    shell.run(f"aws s3 cp beanpole.yml s3://{BUCKET}/shop/")

    runner = Shell(tmp_path / "runner", shell.but(**NO_NAMES).variables)
    runner = runner.but(**workflow["env"])
    shutil.copytree(ROOT / "examples/shop/app", runner.folder)
    runner.write(".gitignore", "release\npushed.json\ntested\n")
    # The sandbox's environments serve nothing, so this stands in for the test.
    runner.write("smoke", 'echo "$2" >>tested; exit "$1"')
    runner.run(f"git init && {COMMIT}")

    def release(smoke: int) -> tuple[str, bool]:
        """The commit, and whether every step succeeded."""
        commit = runner.run("git rev-parse HEAD")
        job = runner.but(GITHUB_SHA=commit, SMOKE_TEST=f"sh smoke {smoke}")
        steps = [step for it in workflow["jobs"].values() for step in it["steps"]]
        scripts = [step["run"] for step in steps if "run" in step]
        return commit, all(job.attempt(script).returncode == 0 for script in scripts)

    for _ in ("the first attempt", "a re-run"):
        good, passed = release(smoke=0)
        assert passed and shell.runs("shop-staging") == good
    (url,) = (runner.folder / "tested").read_text().split()
    assert shell.describe("shop-staging")["CNAME"] in url

    runner.run(f"echo >>application.py && {COMMIT}")
    _, passed = release(smoke=1)
    assert not passed
    until(lambda: shell.runs("shop-staging"), good)
