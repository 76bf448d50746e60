"""What can be run: models, re-rankers, metrics, suites, data sets and settings."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from pydantic.fields import FieldInfo

from harness.data.loading import dataset_names
from harness.data.named.sets import DEMO, NAMED_SETS
from harness.data.spec import ReadSettings
from harness.errors import InputError
from harness.methods.lookup import find_method
from harness.methods.registry import MODELS, RERANKERS
from harness.plan.options import Options
from harness.plan.spaces import load_space
from harness.plan.suites import load_suite, suite_names
from harness.plugins.finding import Registry
from harness.plugins.sources import summary_of
from harness.settings import Settings
from harness.tasks.registry import TASKS


def list_models() -> pd.DataFrame:
    lines = [(name, getattr(kind, "task", ""), about) for name, kind, about in _described(MODELS)]
    return pd.DataFrame(lines, columns=["model", "task", "description"])


def list_rerankers() -> pd.DataFrame:
    return pd.DataFrame({"reranker": name, "description": about} for name, _, about in _described(RERANKERS))


def list_metrics() -> pd.DataFrame:
    lines = [
        (each.name, task.name, each.explanation) for task in TASKS.values() for each in task.example_metrics()
    ]
    return pd.DataFrame(lines, columns=["metric", "task", "description"])


def list_suites() -> pd.DataFrame:
    return pd.DataFrame(
        {"suite": name, "description": load_suite(name, Options).description} for name in suite_names()
    )


def list_datasets() -> pd.DataFrame:
    def describe(name: str) -> str:
        if name in NAMED_SETS:
            return f"Downloaded on first use, about {NAMED_SETS[name].megabytes} MB."
        return (
            "Generated, with planted rising items and a biased attribute."
            if name == DEMO
            else "In HARNESS_DATA_DIR."
        )

    return pd.DataFrame({"dataset": name, "description": describe(name)} for name in dataset_names())


def list_settings(name: str | type) -> pd.DataFrame:
    """What `--set` can change for `data`, or for a model, with its search space and trade-off settings."""
    if name == "data":
        groups: list[type[Settings]] = [ReadSettings, *(task.settings_type for task in TASKS.values())]
        return _explained({key: about for group in groups[::-1] for key, about in group.model_fields.items()})
    method = find_method(name)
    settings, space = _explained(method.fields, method.model_class.Config.__mro__), load_space(method)
    return settings.assign(
        search=[str(space.get(key, "")) for key in method.fields],
        trade_off=[key in method.trade_off for key in method.fields],
    )


def _explained(fields: Mapping[str, FieldInfo], configs: Sequence[type] = ()) -> pd.DataFrame:
    # A config that only changes a default does not repeat the explanation.
    inherited = {
        key: about
        for config in reversed(configs)
        for key, about in getattr(config, "model_fields", {}).items()
        if about.description
    }
    lines = [
        (key, about.get_default(), " ".join((inherited.get(key, about).description or "").split()))
        for key, about in fields.items()
    ]
    return pd.DataFrame(lines, columns=["setting", "default", "description"], dtype=object)


def _described(kind: Registry) -> Iterator[tuple[str, type | None, str]]:
    for name in kind.names():
        try:
            found = kind.find(name).loaded
        except InputError as error:  # One broken entry point must not hide the others.
            yield name, None, f"Does not load: {str(error).splitlines()[-1]}"
        else:
            yield name, found, summary_of(found)
