"""examples/terraform, under OpenTofu and the real AWS provider."""

import re
import shutil
from typing import Any

from harness import BUCKET, ROOT, Shell, link_provider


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
    shell.run("tofu fmt -check && tofu init -plugin-dir plugins")
    shell.run("tofu apply -auto-approve")
    shell.run(f"aws s3 cp beanpole.yml s3://{BUCKET}/store/")

    shell.run(f"beanpole push store {shell.bundle('v1')} --wait")
    assert shell.runs("store-staging") == "v1"
    assert changes(shell) == {}

    shell.run("beanpole approve store-prod v1 && beanpole wait store-prod")
    assert shell.runs("store-green") == "v1"
    assert shell.describe("store-green")["CNAME"].startswith("store.")
    assert changes(shell) == {}

    main = (shell.folder / "main.tf").read_text()
    shell.write("main.tf", re.sub(r"ignore_changes = .*", "", main))
    replaced = ["delete", "create"]
    assert changes(shell) == {"store-blue": replaced, "store-green": replaced}
    shell.write("main.tf", main)

    shell.write("terraform.tfvars", 'greeting = "Welcome"\n')
    shell.run("tofu apply -auto-approve && beanpole wait store-staging")
    assert shell.variables_of("store", "store-staging") == {"GREETING": "Welcome"}
    assert changes(shell) == {}
