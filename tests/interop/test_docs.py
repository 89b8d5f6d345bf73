"""The commands in the docs and the example workflow, as they are written there."""

import re
import shutil
from pathlib import Path

import yaml  # type: ignore[import-untyped]
from harness import BEANPOLE, BUCKET, NO_NAMES, ROOT, Shell, blocks, sandbox, until

WORKFLOW = ROOT / "examples/github-actions/release.yml"
COMMIT = "git add . && git -c user.name=test -c user.email=test@example.com commit -m x"


def test_getting_started(shell: Shell) -> None:
    shell = shell.but(**NO_NAMES)
    five, release, bind, archive = (
        re.sub(r"\bBUCKET\b", BUCKET, block)
        for block in blocks("getting-started", "sh")
    )
    following, bound = blocks("getting-started", "yaml")
    shutil.copytree(ROOT / "examples/shop", shell.folder / "examples/shop")
    shell.run(f"git init && {COMMIT} && {archive}")
    updates = "aws elasticbeanstalk describe-events --environment-name"

    before = shell.run(f"{updates} shop-prod"), shell.run(f"{updates} shop-staging")
    commands = five.splitlines()
    assert len(commands) == 5
    shell.run("\n".join(commands[2:]))
    shell.run("beanpole wait shop-staging && beanpole plan shop --check")
    assert shell.run(f"{updates} shop-staging") == before[1]

    def hurried(manifest: str) -> str:
        return manifest.replace("    follow:", "    health: {watch: 0s}\n    follow:")

    shell.write("beanpole.yml", hurried(following))
    assert "v1" in shell.run(release).splitlines()
    assert shell.runs("shop-staging") == "v1"

    shell.write("beanpole.yml", hurried(bound))
    shell.run(bind)
    shell.edit_template("Welcome")
    until(lambda: shell.variables_of("shop", "shop-staging"), {"GREETING": "Welcome"})
    assert shell.run(f"{updates} shop-prod") == before[0]

    listing = blocks("uninstall", "sh")[1]
    application, label, key = shell.but(bucket=BUCKET).run(listing).split("\t")
    assert (application, label) == ("shop", "v1")
    assert key.startswith(".beanpole/bundles/")


def test_the_workflow_carries_one_build_to_two_accounts(tmp_path: Path) -> None:
    workflow = yaml.safe_load(WORKFLOW.read_text())
    runner = Shell(tmp_path / "runner", workflow["env"])
    shutil.copytree(ROOT / "examples/shop/app", runner.folder)
    runner.run(f"actionlint {WORKFLOW} && git init && {COMMIT}")
    commit = runner.run("git rev-parse HEAD")
    # As if restored from the cache, which skips the one step that has a condition.
    (runner.folder / "release/bin").mkdir(parents=True)
    shutil.copy(BEANPOLE, runner.folder / "release/bin")

    def run(job: str, **variables: str) -> None:
        for step in workflow["jobs"][job]["steps"]:
            if "run" in step and "if" not in step:
                runner.but(GITHUB_SHA=commit, **variables).run(step["run"])

    run("build")
    for job, name in [("staging", "shop-staging"), ("production", "shop-prod")]:
        (tmp_path / job).mkdir()
        with sandbox(tmp_path / job) as account:
            entry = '{follow: "*", health: {watch: 0s}}'
            account.write("beanpole.yml", f"environments: {{{name}: {entry}}}")
            account.run(f"aws s3 cp beanpole.yml s3://{BUCKET}/shop/")
            for _ in ("the first attempt", "a re-run"):
                run(job, **account.but(**NO_NAMES).variables)
                assert account.runs(name) == commit
