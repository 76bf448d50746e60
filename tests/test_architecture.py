"""The rules of docs/architecture.md."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

from harness.plugins.hashing import PACKAGE

LAYERS = [
    ("__init__", "__main__", "cli"),
    ("serving",),
    ("api", "checks", "audit", "housekeeping"),
    ("run",),
    ("export",),
    ("reporting",),
    ("plan",),
    ("results",),
    ("methods",),
    ("models", "baselines", "rerankers", "search_spaces"),
    ("two_rates", "next_snapshot"),
    ("model",),
    ("layers",),
    ("tasks",),
    ("kernels",),
    ("data",),
    ("plugins",),
    ("settings",),
    ("processes", "files"),
    ("errors", "messages"),
]
SOURCES = {
    str(Path(folder, name).relative_to(PACKAGE)): Path(folder, name).read_text()
    for folder, _, names in os.walk(PACKAGE, followlinks=True)
    for name in names
    if name.endswith((".py", ".html", ".yaml"))
}
TREES = {file: ast.parse(text) for file, text in SOURCES.items() if file.endswith(".py")}


def test_imports_point_down():
    depth = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    upward = []
    for file, tree in TREES.items():
        own = Path(file).parts[0].removesuffix(".py")
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (prefix + alias.name for alias in node.names):
                    part = name.split(".")[1] if name.startswith("harness.") else own
                    if part != own and depth[part] <= depth[own] and not own.startswith("__"):
                        upward.append((file, name))
    assert not upward


def test_reading_results_needs_neither_torch_nor_ray_nor_mlflow():
    folders = ("results/", "reporting/", "audit/", "housekeeping/")
    modules = [f"harness.{file[:-3].replace('/', '.')}" for file in TREES if file.startswith(folders)]
    modules += [
        f"harness.tasks.{task}.{part}" for task in ("ranking", "rating") for part in ("task", "layout")
    ]
    script = f"import sys, {', '.join(modules)}; assert not {{'torch', 'ray', 'mlflow'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_only_the_labellers_and_fairdge_know_the_papers_group_names():
    naming = {file for file, text in SOURCES.items() if re.search(r"FaT|SfH|(?i:t2h|sfh)|_fat\b", text)}
    assert naming == {"data/labellers.py", "models/fairdge.py", "reporting/tables/published.py"}


def test_nothing_outside_the_tasks_compares_a_tasks_name():
    branches = [
        (file, node.lineno)
        for file, tree in TREES.items()
        if not file.startswith("tasks/")
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchValue)
        and re.search(r"'(ranking|rating)'", text := ast.unparse(node))
        and re.search("task|protocol", text)
    ]
    assert not branches
