#!/usr/bin/env python3
"""Shows that the simulation can fail: it must catch each bug in bugs.toml.

The edits go into a copy of the tree, which is built once. Each is behind `planted("NAME")`, which
is true only while that bug is being tried. Arguments name the bugs to try; the default is all.
With `--check` it only makes sure that every edit still applies.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
COPY = TARGET / "planted"
BATCH = 100
SEEDS = 3000

SWITCH = """
fn planted(name: &str) -> bool {
    std::env::var("PLANTED").is_ok_and(|chosen| chosen == name)
}
"""


def plant(bugs: dict[str, list[dict[str, str]]]) -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    unwanted = shutil.ignore_patterns(".git", "target")
    shutil.copytree(ROOT, COPY, ignore=unwanted, copy_function=shutil.copy)
    for name, bug in ((name, edit) for name, edits in bugs.items() for edit in edits):
        path = COPY / bug["file"]
        text = path.read_text()
        if (count := text.count(bug["find"])) != 1:
            sys.exit(
                f"{name}: `find` is in {bug['file']} {count} times; update bugs.toml"
            )
        edit = bug["put"].replace("PLANTED", f'crate::planted("{name}")')
        path.write_text(text.replace(bug["find"], edit))
    with (COPY / "src/lib.rs").open("a") as lib:
        lib.write(SWITCH)
    # The other tests would only add to the build.
    (COPY / "tests/suite/main.rs").write_text("mod simulation;\n")
    modules = COPY / "tests/suite/simulation/mod.rs"
    modules.write_text(modules.read_text().replace("mod finds;\n", ""))
    # Under another version the copy shares the dependencies' builds, and not the package's own.
    manifest = COPY / "Cargo.toml"
    version = re.compile(r'^version = "(.*)"', re.MULTILINE)
    manifest.write_text(
        version.sub(r'version = "\1-planted"', manifest.read_text(), count=1)
    )


def build() -> str:
    cargo = [os.environ.get("CARGO", "cargo"), "test", "--test=suite"]
    options = [
        "--no-run",
        "--message-format=json-render-diagnostics",
        f"--target-dir={TARGET}",
    ]
    built = subprocess.run(
        cargo + options, cwd=COPY, stdout=subprocess.PIPE, check=True
    )
    messages = (json.loads(line) for line in built.stdout.splitlines())
    suite = next(m for m in messages if m.get("target", {}).get("name") == "suite")
    return str(suite["executable"])


def first_failure(binary: str, bug: str, first: int) -> tuple[int, str] | None:
    """The lowest seed of a batch that fails, and the invariant that it breaks."""
    chosen = {"PLANTED": bug, "SEEDS": f"{first}..{first + BATCH}", "MAX_FAILURES": "1"}
    command = [binary, "--exact", "simulation::histories", "--nocapture"]
    ran = subprocess.run(
        command, env=os.environ | chosen, capture_output=True, check=False
    )
    output = ran.stdout.decode()
    if "running 1 test" not in output:
        sys.exit(f"the simulation did not run:\n{output}{ran.stderr.decode()}")
    failures = re.findall(r"seed (\d+) broke (\w+)", output)
    return min(((int(seed), invariant) for seed, invariant in failures), default=None)


def main() -> None:
    bugs = tomllib.loads(Path(__file__).with_name("bugs.toml").read_text())
    if sys.argv[1:] == ["--check"]:
        return plant(bugs)
    names = sys.argv[1:] or list(bugs)
    if unknown := [name for name in names if name not in bugs]:
        sys.exit(f"there is no bug {unknown[0]}; the bugs are {', '.join(bugs)}")
    plant(bugs)
    binary = build()
    survivors = []
    for name in names:
        batches = (
            first_failure(binary, name, first) for first in range(0, SEEDS, BATCH)
        )
        failure = next(filter(None, batches), None)
        if failure is None:
            survivors.append(name)
            print(f"{name}: SURVIVED {SEEDS} seeds", flush=True)
            continue
        seed, invariant = failure
        control = {"PLANTED": "", "SEEDS": str(seed)}
        command = [binary, "--exact", "simulation::histories"]
        ran = subprocess.run(
            command, env=os.environ | control, capture_output=True, check=False
        )
        if ran.returncode != 0:
            sys.exit(f"seed {seed} fails with no bug planted: fix that first")
        print(f"{name}: caught by seed {seed}, which broke {invariant}", flush=True)
    if survivors:
        sys.exit(f"not caught: {', '.join(survivors)}")


if __name__ == "__main__":
    main()
