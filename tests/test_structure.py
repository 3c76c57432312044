"""Rules of the layout that import-linter cannot see."""

import ast
import re

import lightning_plants as lp
from helpers import REPO, python, source_files
from lightning_plants.core.registry import TASKS

TASK_NAMES = {"classify", "detect", "pretrain", "regress", "segment", "semantic"}


def is_field_of_targets(node, file):
    """`semantic` also names a task's truth in `Targets`."""
    return node.value == "semantic" and file.name == "tensor_batches.py"


def test_a_tasks_name_stands_only_in_its_folder_and_on_its_heads():
    assert set(TASKS.names()) >= TASK_NAMES
    places = []
    for file in (file for file in source_files() if "tasks" not in file.relative_to(REPO).parts):
        lines = (text := file.read_text("utf-8")).splitlines()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Constant) and node.value in TASK_NAMES:
                line = lines[node.lineno - 1].strip()
                if not (line.startswith("task = ") or is_field_of_targets(node, file)):
                    places.append((file.name, line))
    # A model file of version 1 names no task. Reading it as a detector compares nothing.
    assert places == [("file.py", 'saved.get("task", "detect"),')]
    for script in REPO.glob("lightning_plants/app/static/*.js"):
        assert not re.search(rf"[\"']({'|'.join(TASK_NAMES)})[\"']", script.read_text("utf-8"))


def test_looking_up_a_task_or_the_public_names_imports_no_torch():
    script = """
import sys, lightning_plants as lp
from lightning_plants.core.task import task_named
print(task_named("regress").monitor, task_named("segment").labels.name, dir(lp), lp.Run, lp.fit)
lp.register_task("mine")(type("Mine", (lp.Task,), {}))
sys.exit(bool({"torch", "lightning"} & set(sys.modules)))
"""
    assert python("-c", script).startswith("mae outlines [")


def test_dir_and_editors_show_every_public_name():
    tree = ast.parse((REPO / "lightning_plants/__init__.pyi").read_text("utf-8"))
    for_editors = {n.asname for n in ast.walk(tree) if isinstance(n, ast.alias) and n.asname}
    assert for_editors == set(dir(lp)) == {*lp.__all__, "__version__"}
    assert all(getattr(lp, name).__doc__ for name in lp.__all__)


def test_lightnings_private_interfaces_stand_in_one_module():
    private = re.compile(r"\b(trainer|logger|module|loop|strategy)\._(?!adopt|is_new)\w|epoch_loop")
    users = {file.name for file in source_files() if private.search(file.read_text("utf-8"))}
    assert users == {"lightning_internals.py"}
