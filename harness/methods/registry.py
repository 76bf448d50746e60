"""From a name to a model class. Built-in and outside models load the same way."""

from __future__ import annotations

import inspect
import pkgutil
import re
import sys
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError, unknown_name
from harness.plugins.files import Plugin, explain_import_errors, read_plugin
from harness.plugins.hashing import PACKAGE, read_source

if TYPE_CHECKING:
    from harness.model import Model

ENTRY_POINT_GROUP = "harness.models"
SUFFIXES = ("fair", "quota")
BUILT_IN = {
    "fairdge": "harness.models.fairdge:FairDGE",
    "fairdge-paper": "harness.models.fairdge:FairDGEPaper",
    "fairdge-lightgcn": "harness.models.fairdge:FairDGELightGCN",
    "gcn": "harness.baselines.gcn:GCN",
    "gat": "harness.baselines.gat:GAT",
    "evolvegcn": "harness.baselines.evolvegcn:EvolveGCN",
    "mpnn-lstm": "harness.baselines.mpnn_lstm:MPNNLSTM",
    "fairgnn": "harness.baselines.fairgnn:FairGNN",
    "fairvgnn": "harness.baselines.fairvgnn:FairVGNN",
    "degfairgnn": "harness.baselines.degfairgnn:DegFairGNN",
    "tailgnn": "harness.baselines.tailgnn:TailGNN",
    "random": "harness.baselines.random:Random",
    "popularity": "harness.baselines.popularity:Popularity",
    "recent-popularity": "harness.baselines.recent_popularity:RecentPopularity",
    "itemknn": "harness.baselines.itemknn:ItemKNN",
    "ease": "harness.baselines.ease:EASE",
    "mf": "harness.baselines.mf:MatrixFactorisation",
    "lightgcn": "harness.baselines.lightgcn:LightGCN",
    "sp-ad": "harness.models.sp_ad:SPAD",
    "ep": "harness.models.sp_ad:EP",
    "ad": "harness.models.sp_ad:AD",
    "wn-ad": "harness.models.sp_ad:WNAD",
    "majority": "harness.baselines.majority:Majority",
}


@dataclass(frozen=True)
class ModelSource:
    """Where a model's class comes from."""

    name: str
    target: str
    """`module:Class`, or just the class of a plug-in."""
    plugin: Plugin | None = None

    @property
    def is_built_in(self) -> bool:
        return self.name in BUILT_IN

    def load(self) -> type[Model]:
        if self.plugin is not None:
            return getattr(self.plugin.module(), self.target)
        return pkgutil.resolve_name(self.target)

    def built_in_files(self) -> set[str]:
        """The files of the methods that the class extends or imports from, relative to the package."""
        found: set[str] = set()
        pending = [self.plugin.module()] if self.plugin else []
        pending += [
            sys.modules[base.__module__] for base in self.load().__mro__ if base.__module__ in sys.modules
        ]
        while pending:
            for value in vars(pending.pop()).values():
                name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
                if isinstance(name, str) and name.startswith(("harness.models.", "harness.baselines.")):
                    file = name.removeprefix("harness.").replace(".", "/") + ".py"
                    if file not in found:
                        found.add(file)
                        pending.append(sys.modules[name])
        return found

    def outside_sources(self) -> dict[str, str]:
        """Path to source, for the files that are not part of this package."""
        if self.plugin is not None:
            return dict(zip(self.plugin.files, self.plugin.sources.values(), strict=True))
        if self.is_built_in:
            return {}
        package = self.load().__module__.partition(".")[0]
        root = Path(inspect.getfile(sys.modules[package]))
        files = sorted(root.parent.rglob("*.py")) if root.name == "__init__.py" else [root]
        return {str(file): read_source(file) for file in files if not file.is_relative_to(PACKAGE)}


def model_names() -> list[str]:
    return [*BUILT_IN, *(entry.name for entry in entry_points(group=ENTRY_POINT_GROUP))]


def split_suffixes(request: str) -> tuple[str, set[str]]:
    """`gcn+fair+quota` as its model and its suffixes."""
    suffixes = set()
    while (suffix := request.rpartition("+")[2].strip().lower()) in SUFFIXES and "+" in request:
        suffixes.add(suffix)
        request = request.rpartition("+")[0]
    return request.strip(), suffixes


def find_model(name: str) -> ModelSource:
    """A built-in name in any spelling, an entry point, or `file.py:Class`."""
    if match := re.fullmatch(r"(.+\.py)(?::([^+]*))?", name):
        return _from_file(Path(match[1]), match[2])
    for known, target in BUILT_IN.items():
        if spelling_key(known) == spelling_key(name):
            return ModelSource(known, target)
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if spelling_key(entry.name) == spelling_key(name):
            with explain_import_errors(f"the entry point {entry.value}"):
                loaded = entry.load()
            _require_model(loaded, entry.value)
            return ModelSource(entry.name, f"{entry.module}:{entry.attr}")
    if "+" in name:
        raise unknown_name("model suffix", name.rpartition("+")[2], SUFFIXES)
    raise unknown_name("model", name, model_names())


def spelling_key(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _from_file(path: Path, class_name: str | None) -> ModelSource:
    from harness.model import Model

    plugin = read_plugin(path)
    module = plugin.module()
    if not class_name or not hasattr(module, class_name):
        defined = [
            name
            for name, value in vars(module).items()
            if inspect.isclass(value) and issubclass(value, Model) and value.__module__ == module.__name__
        ]
        choices = ", ".join(f"{path}:{name}" for name in defined) or "none; it defines no harness model"
        problem = f"{path} has no class {class_name!r}" if class_name else f"Name the class in {path}"
        raise InputError(f"{problem}. Valid choices: {choices}.")
    model = getattr(module, class_name)
    _require_model(model, f"{path}:{class_name}")
    name = str(vars(model).get("name", class_name))
    if name in BUILT_IN:
        raise InputError(
            f"{path}:{class_name} is named {name!r}, as a built-in model is. Give it another name."
        )
    return ModelSource(name, class_name, plugin)


def _require_model(candidate: object, where: str) -> None:
    from harness.model import Model, Settings

    if not (inspect.isclass(candidate) and issubclass(candidate, Model)):
        raise InputError(f"{where} must extend harness.model.Encoder or harness.model.Model.")
    if missing := sorted(candidate.__abstractmethods__):
        raise InputError(f"{where} must define {' and '.join(f'{name}()' for name in missing)}.")
    if not (inspect.isclass(candidate.Config) and issubclass(candidate.Config, Settings)):
        raise InputError(f"The Config of {where} must extend EncoderConfig, TrainingConfig or Settings.")
