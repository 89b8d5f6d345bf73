"""examples/terraform, under OpenTofu and the real AWS provider."""

import re
import shutil
from typing import Any

from harness import ROOT, Shell, blocks, link_provider


def changes(shell: Shell) -> dict[str, Any]:
    shell.run("tofu plan -out plan")
    planned = shell.json("tofu show -json plan")["resource_changes"]
    assert len(planned) == 5
    actions = {e.get("index", e["name"]): e["change"]["actions"] for e in planned}
    return {name: steps for name, steps in actions.items() if steps != ["no-op"]}


def test_the_plan_stays_empty_while_beanpole_works(shell: Shell) -> None:
    for name in ("main.tf", "beanpole.yml"):
        shutil.copy(ROOT / "examples/terraform" / name, shell.folder)
    link_provider(shell.folder)
    shell.bundle("v1")
    shell = shell.but(
        TF_CLI_ARGS_init="-plugin-dir plugins", TF_CLI_ARGS_apply="-auto-approve"
    )
    guide = blocks("guides/terraform", "sh")[0]
    create, adopt, deploy, swap, reload, plan = guide.splitlines()
    for line in ("tofu fmt -check", create, adopt):
        shell.run(line)

    shell.run(deploy)
    assert shell.runs("store-staging") == "v1"
    assert changes(shell) == {}

    shell.run(swap)
    assert shell.runs("store-green") == "v1"
    assert shell.describe("store-green")["CNAME"].startswith("store.")
    assert changes(shell) == {}

    main = (shell.folder / "main.tf").read_text()
    shell.write("main.tf", re.sub(r"ignore_changes = .*", "", main))
    replaced = ["delete", "create"]
    assert changes(shell) == {"store-blue": replaced, "store-green": replaced}
    shell.write("main.tf", main)

    shell.run(reload)
    assert shell.variables_of("store", "store-staging") == {"GREETING": "Welcome"}
    assert "No changes." in shell.run(plan)
