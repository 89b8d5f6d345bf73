"""Runs infra/deploy with stand-ins for cargo and the AWS CLI that record their arguments."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[1] / "deploy"
ROLES = "arn:aws:iam::111122223333:role"

AWS = f"""
case "$*" in
  *get-caller-identity*) [ -z "$SIGNED_OUT" ] && echo {ROLES}/admin ;;
  *"--role-name missing"*) exit 254 ;;
  *"--role-name service"*) echo {ROLES}/service-role/service ;;
  *StackStatus)
    case "$*" in *-code*) STATUS=$CODE_STATUS ;; esac
    case $STATUS in
      "") echo "Stack with id beanpole does not exist" >&2; exit 254 ;;
      denied) echo "AccessDenied" >&2; exit 254 ;;
      *) echo "$STATUS" ;;
    esac ;;
  *-code*Description) echo "$CODE_DESCRIPTION" ;;
  *Description) echo "$DESCRIPTION" ;;
  *"'Architecture'"*) echo "$ARCHITECTURE" ;;
  *"'Bucket'"*) echo code-bucket ;;
esac
"""
TOOLS = {"aws": AWS, "cargo": 'exit "${BUILD_EXIT:-0}"', "cargo-lambda": ""}


@dataclass
class Run:
    code: int
    error: str
    calls: list[str]

    def matching(self, text: str) -> list[str]:
        return [call for call in self.calls if text in call]

    def overrides(self) -> set[str]:
        (call,) = self.matching("--parameter-overrides")
        return set(call.split("--parameter-overrides")[1].split())


def description(template: str) -> str:
    return (
        DEPLOY.with_name(template).read_text().split("Description: ")[1].split("\n")[0]
    )


def deploy(folder: Path, *arguments: str, without: str = "", **environment: str) -> Run:
    log = folder / "calls"
    log.touch()
    for name in ("bash", "cat", "dirname", "sort"):
        (folder / name).symlink_to(str(shutil.which(name)))
    for name, body in TOOLS.items():
        if name != without:
            (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >>"$LOG"\n{body}')
            (folder / name).chmod(0o755)
    done = subprocess.run(
        [DEPLOY, *arguments],
        env={
            "PATH": str(folder),
            "LOG": str(log),
            "DESCRIPTION": description("template.yaml"),
            "CODE_DESCRIPTION": description("code-bucket.yaml"),
            **environment,
        },
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    return Run(done.returncode, done.stderr, log.read_text().splitlines())


def test_a_first_install_builds_for_arm(tmp_path: Path) -> None:
    run = deploy(tmp_path)
    assert run.code == 0
    (build,) = run.matching("cargo lambda build --release --no-default-features")
    assert "--arm64" in build
    assert run.overrides() == {"Architecture=arm64"}


@pytest.mark.parametrize("status", ["CREATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE"])
def test_a_second_run_builds_for_the_stack_and_resets_nothing(
    tmp_path: Path, status: str
) -> None:
    run = deploy(tmp_path, STATUS=status, ARCHITECTURE="x86_64")
    assert run.matching("--x86-64")
    assert run.overrides() == {"Architecture=x86_64"}


def test_a_first_change_set_that_failed_does_not_block_the_next(tmp_path: Path) -> None:
    # Until a change set is executed, a stack has no template and so no description.
    run = deploy(
        tmp_path,
        STATUS="REVIEW_IN_PROGRESS",
        DESCRIPTION="None",
        CODE_STATUS="REVIEW_IN_PROGRESS",
        CODE_DESCRIPTION="None",
    )
    assert run.code == 0


def test_options_become_parameters(tmp_path: Path) -> None:
    run = deploy(
        tmp_path,
        "--architecture=x86_64",
        "--observe-only",
        *("--pass-roles", f"service, {ROLES}/web"),
        *("--permissions-boundary", ""),
    )
    assert run.overrides() == {
        "Architecture=x86_64",
        "ObserveOnly=true",
        f"PassRoles={ROLES}/service-role/service,{ROLES}/web",
        "PermissionsBoundary=",
    }


def test_every_aws_call_has_the_profile_and_region(tmp_path: Path) -> None:
    run = deploy(tmp_path, "--profile", "prod", "--region", "eu-west-1")
    calls = [call for call in run.calls if call.startswith("aws ")]
    assert calls
    assert calls == run.matching("--profile prod --region eu-west-1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--regoin x", "unknown option --regoin"),
        ("--region", "--region needs a value"),
        ("--profile --observe-only", "--profile needs a value"),
        ("--observe-only=false", "takes no value"),
        ("--architecture amd64", "arm64 or x86_64"),
        ("--stack my_stack", "letters, digits and hyphens"),
        ("--pass-roles aws-*", "no wildcard"),
    ],
)
def test_misuse_runs_nothing(tmp_path: Path, arguments: str, message: str) -> None:
    run = deploy(tmp_path, *arguments.split())
    assert (run.code, run.calls) == (2, [])
    assert message in run.error


@pytest.mark.parametrize("tool", TOOLS)
def test_a_missing_tool_is_named(tmp_path: Path, tool: str) -> None:
    run = deploy(tmp_path, without=tool)
    assert (run.code, run.calls) == (1, [])
    assert f"{tool.replace('aws', 'AWS CLI')} is not installed" in run.error


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ("", {"SIGNED_OUT": "1"}, "credentials"),
        ("", {"STATUS": "denied"}, "AccessDenied"),
        ("", {"STATUS": "ROLLBACK_COMPLETE"}, "delete it"),
        ("", {"STATUS": "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"}, "when that has ended"),
        ("", {"STATUS": "UPDATE_ROLLBACK_FAILED"}, "repair it"),
        ("", {"STATUS": "CREATE_COMPLETE", "DESCRIPTION": "A shop"}, "not beanpole's"),
        (
            "",
            {"CODE_STATUS": "CREATE_COMPLETE", "CODE_DESCRIPTION": "A shop"},
            "beanpole-code is not beanpole's",
        ),
        ("", {"CODE_STATUS": "ROLLBACK_COMPLETE"}, "beanpole-code failed earlier"),
        ("", {"CODE_STATUS": "ROLLBACK_IN_PROGRESS"}, "when that has ended"),
        ("", {"CODE_STATUS": "denied"}, "AccessDenied"),
        ("--pass-roles missing", {}, "role missing"),
    ],
)
def test_trouble_in_aws_is_found_before_the_build(
    tmp_path: Path, arguments: str, environment: dict[str, str], message: str
) -> None:
    run = deploy(tmp_path, *arguments.split(), **environment)
    assert run.code == 1
    assert message in run.error
    assert not run.matching("cargo lambda build")


def test_a_failed_build_deploys_nothing(tmp_path: Path) -> None:
    run = deploy(tmp_path, BUILD_EXIT="101")
    assert run.code == 101
    assert not run.matching("cloudformation deploy")
