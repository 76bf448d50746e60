"""A search and its trials as MLflow should hold them."""

from collections.abc import Iterator

from harness.export.tracking.content import RunPlan, logged_metrics
from harness.export.tracking.trial_runs import (
    COLOUR_TAG,
    TABLE_TAG,
    about,
    colour,
    trial_run,
    validation_name,
)
from harness.plugins.hashing import digest, file_hash
from harness.results.manifests import Candidate, SearchRecord
from harness.results.record import Record
from harness.results.store import Store


def searches_by_suite(store: Store) -> Iterator[tuple[str, SearchRecord]]:
    for suite in store.suites():
        for search in filter(None, map(store.search, suite.searches)):
            yield suite.name, search


def search_key(store: Store, search: SearchRecord) -> str:
    return digest([store.id, search.id])


def search_records(store: Store, search: SearchRecord) -> Iterator[Record]:
    return filter(None, (store.record(key) for candidate in search.candidates for key in candidate.keys))


def objective_names(store: Store, search: SearchRecord) -> list[str]:
    """As its runs have them. There are none until it has a trial."""
    record = next(search_records(store, search), None)
    return [validation_name(name, record.layout) for name in search.objectives] if record else []


def search_run_id(search: SearchRecord) -> str:
    """MLflow cannot change a parameter, so another choice needs another run."""
    return f"{search.id}/chose {search.selections[-1].number}" if search.selections else search.id


def search_runs(store: Store, search: SearchRecord) -> list[RunPlan]:
    trials = list(_search_trial_runs(store, search))
    if not trials:
        return []
    parent = RunPlan(
        id=search_run_id(search),
        name=f"search {search.model}",
        kind="search",
        started_at=min(run.started_at for run in trials),
        finished_at=max(run.finished_at for run in trials),
        seconds=sum(run.seconds for run in trials),
        tags={
            "dataset": search.dataset,
            "protocol": search.protocol,
            "model": search.model,
            "front": search.front,
        },
        params={"objectives": ", ".join(search.objectives)}
        | {f"space.{key}": each for key, each in search.space.items()},
        metrics={"trials": len(search.candidates)},
    )
    if search.selections:
        chosen = search.candidates[search.selections[-1].number]
        parent.tags["chosen_trial"] = chosen.number
        parent.params |= {f"chosen.{key}": value for key, value in chosen.settings.items()}
        parent.metrics |= dict(zip(objective_names(store, search), chosen.values or [], strict=False))
    if (best := store.best_file(search.id)).exists():
        parent.tags["content"], parent.artifacts = file_hash(best), [best]
    return [parent, *trials]


def _search_trial_runs(store: Store, search: SearchRecord) -> Iterator[RunPlan]:
    parent, table = search_run_id(search), search_key(store, search)
    for candidate in search.candidates:
        for record in filter(None, map(store.record, candidate.keys)):
            name = f"{search.model} trial {candidate.number}"
            if len(candidate.keys) > 1:
                name += f" seed {record.seed}"
            usual = [metric for panel in record.layout.panels([]) for metric in panel.metrics]
            logged = logged_metrics([*search.objectives, *usual])
            run = trial_run(record, f"{search.id}/{candidate.number}/{record.key}", name, parent, logged)
            run.tags |= about(record, search.dataset, search.model)
            run.tags |= {TABLE_TAG: table, "outcome": _outcome(search, candidate)}
            run.tags[COLOUR_TAG] = colour(
                candidate.number * len(candidate.keys) + candidate.keys.index(record.key)
            )
            yield run


def _outcome(search: SearchRecord, candidate: Candidate) -> str:
    if search.selections and search.selections[-1].number == candidate.number:
        return "chosen"
    return "front" if candidate.number in search.front else candidate.state
