"""The checks of a model, which every built-in one passes too."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from harness.checks.leaks import changed_lists
from harness.checks.outcomes import CheckFailed, NotApplicable, dataset_for, log_for, run_checks
from harness.data.log import Log
from harness.methods.loading import load_classes
from harness.methods.lookup import find_method
from harness.methods.method import Method
from harness.model import Model
from harness.plan.spaces import load_space
from harness.plan.trial import Trial
from harness.plugins.process_state import restoring_process
from harness.run.assembly import run_trial
from harness.run.training import evaluating, seed_everything
from harness.tasks.base import Dataset, ViewOptions
from harness.tasks.ranking.training_data import TrainingData

CPU = torch.device("cpu")
MOST_USERS = 200


@dataclass(frozen=True)
class Subject:
    method: Method
    dataset: Dataset
    log: Log

    @property
    def period(self) -> Any:
        return self.dataset.prepared.periods[0]


def check_model(request: str | type, settings: Mapping[str, Any] | None, source: Any) -> pd.DataFrame:
    method = find_method(request, settings)
    dataset = dataset_for(method.task, log := log_for(source), method.needs_features)
    with restoring_process(defaults=True), load_classes(method.sources) as classes:
        return run_checks(CHECKS, Subject(classes.bind(method), dataset, log))


def runs(subject: Subject) -> None:
    """A user's own data is only validated on."""
    method, is_generated = subject.method, subject.dataset.prepared.facts.generated
    short = method.with_settings({"epochs": 2}) if method.trains else method
    record = run_trial(
        Trial(subject.dataset, short, stage="final" if is_generated else "search", keep_outputs=True)
    ).record
    if record.failed and "feature column" in str(record.error) and is_generated:
        raise CheckFailed(f"{record.error} Check it on data that has its columns, with --dataset.")
    if record.failed:
        raise CheckFailed(record.traceback)


def _seed_repeats(subject: Subject) -> None:
    if not _same(_scores(subject, _trained(subject)), _scores(subject, _trained(subject))):
        raise CheckFailed(
            "Two runs with one seed gave different scores. Draw random numbers from torch's, NumPy's or "
            "Python's global generator, which the harness seeds, and keep no state in the class or module."
        )


def _is_as_deterministic_as_declared(subject: Subject) -> None:
    if subject.method.trains:
        raise NotApplicable("the model trains")
    varies = not _same(*(_scores(subject, _trained(subject, seed=seed)) for seed in (0, 1)))
    if subject.method.base.is_deterministic and varies:
        raise CheckFailed("Two seeds gave different scores. Remove deterministic = True.")
    if not subject.method.base.is_deterministic and not varies:
        raise NotApplicable("two seeds agree, so deterministic = True would let it run once")


def _scoring_repeats(subject: Subject) -> None:
    model = _trained(subject)
    first = _scores(subject, model)
    torch.rand(1)
    if not _same(first, _scores(subject, model)):
        raise CheckFailed(
            "Scoring twice gave different scores. Apply dropout only when self.training is true, seed any "
            "other noise, and start recurrent state afresh in each pass."
        )


def _learns(subject: Subject) -> None:
    _require_training(subject)
    if _same(_scores(subject, _trained(subject, epochs=0)), _scores(subject, _trained(subject))):
        raise CheckFailed(
            "Training did not change the scores. Do not detach the output, and step the optimiser."
        )


def _restores(subject: Subject) -> None:
    _require_training(subject)
    model = _trained(subject)
    state, scores = copy.deepcopy(model.state_dict()), _scores(subject, model)
    _train(model, epochs=2)
    model.load_state_dict(state)
    if not _same(scores, _scores(subject, model)):
        raise CheckFailed(
            "Loading an earlier state_dict() did not bring back its scores, so the test would not see the "
            "selected epoch. Keep all that training changes in parameters or registered buffers."
        )


def _blocks_agree(subject: Subject) -> None:
    _require_lists(subject)
    model = _trained(subject)
    with evaluating(model, CPU) as scorer:
        users, edges = torch.arange(min(model.view.n_users, MOST_USERS)), model.view.edges
        whole = scorer.block(users)
        if not _same(whole.flip(0), torch.cat([scorer.block(part) for part in users.flip(0).split(7)])):
            raise CheckFailed(
                "A user's scores depend on who else is in the block. Score each row on its own."
            )
        inside = edges.users < len(users)
        if model.view.loss_calls and not _same(
            scorer.pairs(edges)[inside], whole[edges.users[inside], edges.items[inside]]
        ):
            raise CheckFailed(
                "pairs() and block() score the same pairs differently, so it is not ranked as it is trained."
            )


def _fair_has_effect(subject: Subject) -> None:
    _require_lists(subject)
    _require_training(subject)
    if subject.method.model_class.has_fair_loss:
        raise NotApplicable("the fairness loss is part of the model")
    if not _trained(subject).view.loss_calls:
        raise NotApplicable("the model has a loss of its own, so it cannot take +fair")
    fair = replace(subject.method, fair=True)
    subject.period.training.require_fair_groups(fair.with_settings({}).settings["fair_groups"])
    weighted = (replace(subject, method=fair.with_settings({"fair_weight": weight})) for weight in (0, 100))
    if _same(*(_scores(each, _trained(each)) for each in weighted)):
        raise CheckFailed(
            "+fair changes nothing. Train on self.view.loss(scorer), which holds the fairness loss."
        )


def _survives_odd_graphs(subject: Subject) -> None:
    _require_lists(subject)
    odd = odd_graph(subject.period.training)
    subject.method.check(odd)
    if not _scores(subject, _trained(subject, training=odd)).isfinite().all():
        raise CheckFailed(
            "A score is not finite. Guard divisions by a degree, and means over an empty snapshot."
        )


def odd_graph(like: TrainingData) -> TrainingData:
    """The last user and the last item have no edge, and nothing happens in the second or the last window."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((11, 17)) < 0.3)
    windows = random.choice([0, 2], len(users))
    groups, n_groups = like.item_groups, len(like.item_groups.names) if like.item_groups else 1
    return TrainingData(
        user_ids=like.user_ids[:12],
        item_ids=like.item_ids[:18],
        users=users,
        items=items,
        in_time_order=windows.argsort(stable=True),
        head=np.arange(18) < 6,
        times=windows * 10**15,
        windows=windows,
        n_snapshots=4,
        item_groups=groups and groups.with_members(np.arange(18) % n_groups),
        user_groups=like.user_groups and like.user_groups.with_members(np.arange(12) % 2),
        expected_demand=np.full(n_groups, 1 / n_groups),
    )


def has_no_leak(subject: Subject) -> None:
    _require_lists(subject)
    changed, compared = changed_lists(subject.method, subject.log, subject.dataset.features)
    if changed:
        raise CheckFailed(
            f"{changed} of {compared} lists changed when only later events did. Read the events from the "
            "view or from observe() alone, and keep no state in the class or module."
        )


def space_is_valid(subject: Subject) -> None:
    if not load_space(subject.method):
        raise NotApplicable("there is nothing to tune")
    if unknown := subject.method.trade_off - set(subject.method.fields):
        raise CheckFailed(f"trade_off names {', '.join(sorted(unknown))}, which the Config lacks.")


CHECKS: dict[str, Callable[[Subject], None]] = {
    "runs as a trial": runs,
    "a seed repeats": _seed_repeats,
    "deterministic is declared rightly": _is_as_deterministic_as_declared,
    "scoring twice agrees": _scoring_repeats,
    "training changes the scores": _learns,
    "the selected epoch can be restored": _restores,
    "blocks and pairs agree": _blocks_agree,
    "+fair has an effect": _fair_has_effect,
    "empty snapshots, isolated vertices and 30 vertices": _survives_odd_graphs,
    "later events change no list under live": has_no_leak,
    "the search space fits the config": space_is_valid,
}


def _trained(subject: Subject, epochs: int = 2, training: Any = None, seed: int = 0) -> Model:
    method = subject.method
    variant = ViewOptions(method.fair_settings, features=subject.dataset.features)
    view = method.task.make_view(training or subject.period.training, variant, CPU)
    seed_everything(seed)
    model = method.build(view)
    _train(model, epochs if method.trains else 0)
    return model


def _train(model: Model, epochs: int) -> None:
    model.train()
    for _ in range(epochs):
        model.train_epoch()


def _scores(subject: Subject, model: Model) -> torch.Tensor:
    with evaluating(model, CPU) as scorer:
        if subject.method.task.gives_lists:
            return scorer.block(torch.arange(min(model.view.n_users, MOST_USERS))).clone()
        return subject.method.task.make_evaluator(subject.period, CPU).probe(scorer)


def _same(first: torch.Tensor, second: torch.Tensor) -> bool:
    return torch.allclose(first.double(), second.double(), rtol=1e-4, atol=1e-5)


def _require_training(subject: Subject) -> None:
    if not subject.method.trains:
        raise NotApplicable("the model does not train")


def _require_lists(subject: Subject) -> None:
    if not subject.method.task.gives_lists:
        raise NotApplicable("for ranking models")
