#!/usr/bin/env python3
"""Builds a release in target/dist. docs/dev/releasing.md says what it needs and makes."""

import argparse
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "target/dist"
FUNCTIONS = ROOT / "target/functions"
WORKSPACE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]
VERSION = WORKSPACE["package"]["version"]
PARTS = ["functions", "archive", "checksums"]
SYSTEMS = {
    "Linux": "unknown-linux-musl",
    "Darwin": "apple-darwin",
    "Windows": "pc-windows-msvc",
}


def run(*command: str | Path) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"error: {command[0]} is not installed; see docs/dev/releasing.md")
    if code := subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(code)


def this_machine() -> str:
    is_arm = platform.machine().lower() in ("arm64", "aarch64")
    return f"{'aarch64' if is_arm else 'x86_64'}-{SYSTEMS[platform.system()]}"


def pack(name: str, form: str, *files: Path) -> None:
    """An archive of one folder, which holds these files and all that deploys the stack."""
    if not FUNCTIONS.is_dir():
        sys.exit("error: build the part `functions` first")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        shutil.copytree(FUNCTIONS, folder / "functions")
        # In the release, the template finds the functions beside it.
        template = (ROOT / "infra/template.yaml").read_text()
        template = template.replace("../target/lambda/", "functions/arm64/")
        (folder / "template.yaml").write_text(template, newline="\n")
        (folder / "terraform").mkdir()
        for file in (ROOT / "infra/terraform").glob("*.tf"):
            shutil.copy(file, folder / "terraform")
        for file in (*files, ROOT / "LICENSE"):
            shutil.copy(file, folder)
        print(shutil.make_archive(str(DIST / name), form, scratch, name, owner="root"))


def functions() -> None:
    shutil.rmtree(FUNCTIONS, ignore_errors=True)
    for architecture in ("arm64", "x86_64"):
        run(ROOT / "infra/build-functions", architecture, FUNCTIONS / architecture)
    pack(f"beanpole-{VERSION}-stack", "zip")


def archive(target: str) -> None:
    run("rustup", "target", "add", target)
    # Zig links for Linux, statically, so that one file runs on every distribution.
    cargo = ["cargo-zigbuild", "zigbuild"] if "linux" in target else ["cargo", "build"]
    run(*cargo, "--release", "--locked", "--bin=beanpole", f"--target={target}")
    name, form = (
        ("beanpole.exe", "zip") if "windows" in target else ("beanpole", "gztar")
    )
    binary = ROOT / "target" / target / "release" / name
    pack(f"beanpole-{VERSION}-{target}", form, binary)


def checksums() -> None:
    files = sorted(DIST.glob(f"beanpole-{VERSION}-*"))
    lines = (f"{hashlib.sha256(f.read_bytes()).hexdigest()}  {f.name}\n" for f in files)
    (DIST / "SHA256SUMS").write_text("".join(lines), newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="one part, for a workflow's job")
    parser.add_argument("--target", action="append", help="default: this machine")
    parser.add_argument("--tag", help="refuse unless this is the version's tag")
    arguments = parser.parse_args()
    if arguments.tag not in (None, f"v{VERSION}"):
        sys.exit(f"error: Cargo.toml has {VERSION}, so the tag must be v{VERSION}")
    os.environ["CARGO_TARGET_DIR"] = str(ROOT / "target")
    DIST.mkdir(parents=True, exist_ok=True)
    if arguments.only in (None, "functions"):
        functions()
    if arguments.only in (None, "archive"):
        for target in arguments.target or [this_machine()]:
            archive(target)
    if arguments.only in (None, "checksums"):
        checksums()


if __name__ == "__main__":
    main()
