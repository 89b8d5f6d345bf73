"""Runs infra/deploy with a stand-in for cargo that records its arguments.

tests/interop/test_install.py runs it with the real `beanpole install`.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[1] / "deploy"
CARGO = """#!/bin/sh
echo "$*" >>"$LOG"
case "$*" in
  *--check*) echo x86_64; exit "${CHECK_EXIT:-0}" ;;
  lambda*) exit "${BUILD_EXIT:-0}" ;;
esac
"""
TOOLS = ["cargo", "cargo-lambda"]


def deploy(
    folder: Path, *arguments: str, without: str = "", **environment: str
) -> tuple[subprocess.CompletedProcess[str], list[str]]:
    log = folder / "calls"
    log.touch()
    for name in ("bash", "cat", "dirname"):
        (folder / name).symlink_to(str(shutil.which(name)))
    for name in set(TOOLS) - {without}:
        (folder / name).write_text(CARGO)
        (folder / name).chmod(0o755)
    done = subprocess.run(
        [DEPLOY, *arguments],
        env={"PATH": str(folder), "LOG": str(log), **environment},
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    return done, log.read_text().splitlines()


def test_it_checks_builds_for_the_stack_and_installs(tmp_path: Path) -> None:
    done, (check, build, install) = deploy(tmp_path, "--profile", "prod")
    assert done.returncode == 0
    assert check.endswith("install --check --profile prod")
    assert build.startswith("lambda build --release") and "--x86-64" in build
    assert install.endswith("install --from target/lambda --yes --profile prod")


@pytest.mark.parametrize(
    ("failure", "code", "calls"), [("CHECK_EXIT", 2, 1), ("BUILD_EXIT", 101, 2)]
)
def test_a_failed_step_is_the_last(
    tmp_path: Path, failure: str, code: int, calls: int
) -> None:
    done, made = deploy(tmp_path, **{failure: str(code)})
    assert (done.returncode, len(made)) == (code, calls)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_missing_tool_is_named(tmp_path: Path, tool: str) -> None:
    done, made = deploy(tmp_path, without=tool)
    assert (done.returncode, made) == (1, [])
    assert f"{tool} is not installed" in done.stderr
