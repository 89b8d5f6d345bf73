#!/usr/bin/env python3
"""Shows that the simulation can fail: it must catch each bug in bugs.toml.

The edits go into a copy of the tree, which is built once. Each is behind `planted("NAME")`, which
is true only while that bug is on. Seeds run with every uncaught bug on. A bug is caught when a seed
fails with it alone, and passes with none.

Arguments name the bugs to try; the default is all. With `--check` it only makes sure that every
edit still applies.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
COPY = TARGET / "planted"
BATCH = 100
SEEDS = 3000

SWITCH = """
fn planted(name: &str) -> bool {
    static ON: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::env::var("PLANTED").unwrap_or_default());
    ON.split(',').any(|bug| bug == name)
}
"""


def edited(bugs: dict[str, list[dict[str, str]]]) -> dict[str, str]:
    """The new text of each file that has a bug."""
    files: dict[str, str] = {}
    for name, bug in ((name, edit) for name, edits in bugs.items() for edit in edits):
        text = files.get(bug["file"]) or (ROOT / bug["file"]).read_text()
        if (count := text.count(bug["find"])) != 1:
            sys.exit(
                f"{name}: `find` is in {bug['file']} {count} times; update bugs.toml"
            )
        edit = bug["put"].replace("PLANTED", f'crate::planted("{name}")')
        files[bug["file"]] = text.replace(bug["find"], edit)
    return files


def plant(files: dict[str, str]) -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    unwanted = shutil.ignore_patterns(".git", "target")
    shutil.copytree(ROOT, COPY, ignore=unwanted, copy_function=shutil.copy)
    for file, text in files.items():
        (COPY / file).write_text(text)
    for root in ("src/lib.rs", "src/core/lib.rs"):
        with (COPY / root).open("a") as lib:
            lib.write(SWITCH)
    # The other tests would only add to the build.
    (COPY / "tests/suite/main.rs").write_text("mod simulation;\n")
    modules = COPY / "tests/suite/simulation/mod.rs"
    modules.write_text(modules.read_text().replace("mod finds;\n", ""))
    # Under another version the copy shares the dependencies' builds, and not the workspace's own.
    manifest = (COPY / "Cargo.toml").read_text()
    version = tomllib.loads(manifest)["workspace"]["package"]["version"]
    manifest = manifest.replace(f'"={version}"', f'"={version}-planted"')
    manifest = manifest.replace(f'"{version}"', f'"{version}-planted"', 1)
    (COPY / "Cargo.toml").write_text(manifest)


def build(profile: str) -> str:
    cargo = [os.environ.get("CARGO", "cargo"), "test", "--test=suite"]
    options = [
        "--no-run",
        f"--profile={profile}",
        "--message-format=json-render-diagnostics",
        f"--target-dir={TARGET}",
    ]
    built = subprocess.run(
        cargo + options, cwd=COPY, stdout=subprocess.PIPE, check=True
    )
    messages = (json.loads(line) for line in built.stdout.splitlines())
    suite = next(m for m in messages if m.get("target", {}).get("name") == "suite")
    return str(suite["executable"])


def first_failure(binary: str, bugs: list[str], seeds: range) -> tuple[int, str] | None:
    """The lowest seed that fails with these bugs on, and the invariant that it breaks."""
    chosen = {
        "PLANTED": ",".join(bugs),
        "SEEDS": f"{seeds.start}..{seeds.stop}",
        "MAX_FAILURES": "1",
    }
    command = [binary, "--exact", "simulation::histories", "--nocapture"]
    ran = subprocess.run(
        command, env=os.environ | chosen, capture_output=True, check=False
    )
    output = ran.stdout.decode()
    if "running 1 test" not in output or "test result" not in output:
        sys.exit(f"the simulation did not run:\n{output}{ran.stderr.decode()}")
    failures = re.findall(r"seed (\d+) broke (\w+)", output)
    return min(((int(seed), invariant) for seed, invariant in failures), default=None)


def culprits(binary: str, bugs: list[str], seed: int) -> dict[str, str]:
    """Those bugs that fail a seed alone, each with its invariant. They are found by halving."""
    failure = first_failure(binary, bugs, range(seed, seed + 1))
    if failure is None:
        return {}
    if len(bugs) == 1:
        return {bugs[0]: failure[1]}
    with ThreadPoolExecutor() as pool:
        halves = (bugs[: len(bugs) // 2], bugs[len(bugs) // 2 :])
        first, second = pool.map(lambda half: culprits(binary, half, seed), halves)
    return first | second


def main() -> None:
    bugs = tomllib.loads(Path(__file__).with_name("bugs.toml").read_text())
    files = edited(bugs)
    if sys.argv[1:] == ["--check"]:
        return
    uncaught = sys.argv[1:] or list(bugs)
    if unknown := [name for name in uncaught if name not in bugs]:
        sys.exit(f"there is no bug {unknown[0]}; the bugs are {', '.join(bugs)}")
    plant(files)
    # Only a run of every bug repays the optimised build.
    binary = build("test" if sys.argv[1:] else "seeds")
    first = 0
    while uncaught and first < SEEDS:
        failure = first_failure(binary, uncaught, range(first, first + BATCH))
        if failure is None:
            first += BATCH
            continue
        seed = failure[0]
        if first_failure(binary, [], range(seed, seed + 1)):
            sys.exit(f"seed {seed} fails with no bug planted: fix that first")
        for name, invariant in culprits(binary, uncaught, seed).items():
            print(f"{name}: caught by seed {seed}, which broke {invariant}", flush=True)
            uncaught.remove(name)
        first = seed + 1
    if uncaught:
        sys.exit(f"not caught in {SEEDS} seeds: {', '.join(uncaught)}")


if __name__ == "__main__":
    main()
