"""Read a suite: a file of options, whose relative paths count from its own folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from harness.data.named.sets import DEMO, NAMED_SETS
from harness.errors import unknown_name
from harness.methods.lookup import split_request
from harness.plan.options import Options, SearchOptions
from harness.plan.yaml_files import read_yaml
from harness.plugins.finding import FILE_REQUEST
from harness.settings import Values

FOLDER = Path(__file__).parent / "built_in"
FILE_SETTINGS = ("item_groups", "user_groups", "item_table", "user_table")
Suite = TypeVar("Suite", bound=Options)


def suite_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_suite(name: str | Path | Values, kind: type[Suite]) -> Suite:
    """A built-in suite, a file, or the same as a dict."""
    if isinstance(name, Mapping):
        return _parse(name, kind, "the suite")
    if str(name).lower() in suite_names():
        path = FOLDER / f"{str(name).lower()}.yaml"
    elif not (path := Path(name).expanduser()).is_file():
        raise unknown_name("suite or suite file", str(name), suite_names())
    suite = _parse({"name": path.stem, **read_yaml(path)}, kind, f"the suite {name}")
    return suite if path.parent == FOLDER else _relative_to(path.parent, suite)


def _parse(content: Values, kind: type[Suite], owner: str) -> Suite:
    fields = kind.suite_keys()
    for key in content:
        if key not in fields:
            raise unknown_name(f"setting of {owner}", str(key), fields)
    return kind.of({fields[key]: value for key, value in content.items()}, owner)


def _relative_to(folder: Path, suite: Suite) -> Suite:
    def beside(text: object) -> str:
        path = folder / Path(str(text)).expanduser()
        return str(path.absolute()) if path.exists() and text not in (DEMO, *NAMED_SETS) else str(text)

    def classes_beside(request: object) -> object:
        if not (isinstance(request, str) and ".py:" in request):
            return request
        matches = ((part, FILE_REQUEST.fullmatch(part)) for part in split_request(request, folder))
        return "+".join(
            f"{beside(match['file'])}:{match['name']}" if match else part for part, match in matches
        )

    def setting_beside(key: str, value: object) -> object:
        if isinstance(value, list):
            return [setting_beside(key, each) for each in value]
        is_file = (
            key.rpartition(".")[2].replace("-", "_") in FILE_SETTINGS and (folder / str(value)).is_file()
        )
        return beside(value) if is_file else classes_beside(value)

    def settings_beside(values: Mapping[str, object]) -> Values:
        return {key: setting_beside(key, value) for key, value in values.items()}

    def space_beside(space: Path | Values | None) -> Path | Values | None:
        return folder / space if isinstance(space, Path) else space

    moved: Values = {"out": folder / suite.out.expanduser(), "settings": settings_beside(suite.settings)}
    moved["metric"] = list(map(classes_beside, suite.metric))
    moved["dataset"] = [
        each.model_copy(update={**settings_beside(each.model_extra or {}), "source": beside(each.source)})
        for each in suite.dataset
    ]
    moved["model"] = [
        each.model_copy(
            update={
                "model": classes_beside(each.model),
                "reranker": classes_beside(each.reranker),
                "set": settings_beside(each.set),
                "vary": settings_beside(each.vary),
                "grid": settings_beside(each.grid),
                "space": space_beside(each.space),
            }
        )
        for each in suite.model
    ]
    if isinstance(suite, SearchOptions):
        moved["objective"] = list(map(classes_beside, suite.objective))
        moved["space"] = space_beside(suite.space)
    return suite.model_copy(update={name: value for name, value in moved.items() if name in suite.given})
