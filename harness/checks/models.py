"""The checks behind `harness check`, which every built-in model passes too."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch

from harness.data.generator import generate_log
from harness.errors import ImpossiblePairing, InputError
from harness.methods.method import Method, find_method
from harness.model import Model
from harness.plugins.files import users_traceback
from harness.suites.spaces import load_space
from harness.tasks.base import Prepared, Variant, load_task
from harness.tasks.ranking.training_data import TrainingData
from harness.trials.epochs import evaluating
from harness.trials.trial import Dataset, Trial, run_trial, seed_everything

CPU = torch.device("cpu")


class Broken(Exception):
    """The message says what was seen and what to change."""


class NotApplicable(Exception):
    pass


def check(model: str, settings: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Run each check on generated data. The columns are `check`, `outcome` and `explanation`."""
    method = find_method(model, settings)
    lines: list[tuple[str, str, str]] = []
    for name, run_check in CHECKS.items():
        try:
            if lines and lines[0][1] == "failed":
                raise NotApplicable("the model has to run first")
            run_check(method)
            lines.append((name, "passed", ""))
        except (NotApplicable, ImpossiblePairing) as reason:
            lines.append((name, "skipped", str(reason)))
        except (Broken, InputError) as problem:
            lines.append((name, "failed", str(problem)))
        except Exception as error:
            lines.append((name, "failed", users_traceback(error)))
    return pd.DataFrame(lines, columns=["check", "outcome", "explanation"])


def _runs(method: Method) -> None:
    short = method.with_settings({"epochs": 2}) if method.trains else method
    record = run_trial(Trial(Dataset("generated", _data(method.task)), short, keep_outputs=True)).record
    if record.failed:
        raise Broken(record.traceback)


def _seed_repeats(method: Method) -> None:
    if not _same(_scores(_trained(method)), _scores(_trained(method))):
        raise Broken(
            "Two runs with one seed gave different scores. Draw random numbers from torch's, NumPy's or "
            "Python's global generator, which the harness seeds, and keep no state in the class or module."
        )


def _scoring_repeats(method: Method) -> None:
    model = _trained(method)
    first = _scores(model)
    torch.rand(1)
    if not _same(first, _scores(model)):
        raise Broken(
            "Scoring twice gave different scores. Apply dropout only when self.training is true, seed any "
            "other noise, and start recurrent state afresh in each pass."
        )


def _learns(method: Method) -> None:
    _require_training(method)
    if _same(_scores(_trained(method, epochs=0)), _scores(_trained(method))):
        raise Broken("Training did not change the scores. Do not detach the output, and step the optimiser.")


def _restores(method: Method) -> None:
    _require_training(method)
    model = _trained(method)
    state, scores = copy.deepcopy(model.state_dict()), _scores(model)
    _train(model, epochs=2)
    model.load_state_dict(state)
    if not _same(scores, _scores(model)):
        raise Broken(
            "Loading an earlier state_dict() did not bring back its scores, so the test would not see the "
            "selected epoch. Keep all that training changes in parameters or registered buffers."
        )


def _blocks_agree(method: Method) -> None:
    _require_ranking(method)
    model = _trained(method)
    with evaluating(model, CPU) as scorer:
        users = torch.arange(model.view.n_users)
        whole = scorer.block(users)
        if not _same(whole.flip(0), torch.cat([scorer.block(part) for part in users.flip(0).split(7)])):
            raise Broken("A user's scores depend on who else is in the block. Score each row on its own.")
        edges = model.view.edges
        if model.view.loss_calls and not _same(scorer.pairs(edges), whole[edges.users, edges.items]):
            raise Broken(
                "pairs() and block() score the same pairs differently, so it is not ranked as it is trained."
            )


def _fair_has_effect(method: Method) -> None:
    _require_ranking(method)
    _require_training(method)
    if method.model_class.has_fair_loss:
        raise NotApplicable("the fairness loss is part of the model")
    weighted = (replace(method, fair=True).with_settings({"fair_weight": weight}) for weight in (0, 100))
    if _same(*(_scores(_trained(each)) for each in weighted)):
        raise Broken("+fair changes nothing. Train on self.view.loss(scorer), which holds the fairness loss.")


def _survives_odd_graphs(method: Method) -> None:
    _require_ranking(method)
    random = np.random.default_rng(0)
    # The last user and the last item have no edge, and nothing happens in the second or the last window.
    users, items = np.nonzero(random.random((11, 17)) < 0.3)
    windows = random.choice([0, 2], len(users))
    odd = TrainingData(12, 18, users, items, windows, 4, False, np.arange(18) % 3, np.arange(18) < 6)
    method.check(odd)
    if not _scores(_trained(method, training=odd)).isfinite().all():
        raise Broken("A score is not finite. Guard divisions by a degree, and means over an empty snapshot.")


def _space_is_valid(method: Method) -> None:
    if not load_space(method):
        raise NotApplicable("there is nothing to tune")
    if unknown := method.trade_off - set(method.fields):
        raise Broken(f"trade_off names {', '.join(sorted(unknown))}, which the Config lacks.")


CHECKS: dict[str, Callable[[Method], None]] = {
    "runs as a trial": _runs,
    "a seed repeats": _seed_repeats,
    "scoring twice agrees": _scoring_repeats,
    "training changes the scores": _learns,
    "the selected epoch can be restored": _restores,
    "blocks and pairs agree": _blocks_agree,
    "+fair has an effect": _fair_has_effect,
    "empty snapshots, isolated vertices and 30 vertices": _survives_odd_graphs,
    "the search space fits the config": _space_is_valid,
}


@cache
def _data(task_name: str) -> Prepared:
    task = load_task(task_name)
    settings = {"protocol": "paper", "snapshots": 4} if task_name == "ranking" else {}
    return task.prepare(generate_log(80, 100, 1500), task.SETTINGS(**settings))


def _trained(method: Method, epochs: int = 2, training: Any = None) -> Model:
    variant = Variant(method.fair_settings)
    view = load_task(method.task).make_view(training or _data(method.task).training, variant, CPU)
    seed_everything(0)
    model = method.build(view)
    _train(model, epochs if method.trains else 0)
    return model


def _train(model: Model, epochs: int) -> None:
    model.train()
    for _ in range(epochs):
        model.train_epoch()


def _scores(model: Model) -> torch.Tensor:
    with evaluating(model, CPU) as scorer:
        if model.task == "ranking":
            return scorer.block(torch.arange(model.view.n_users)).clone()
        evaluator = load_task(model.task).make_evaluator(_data(model.task), Variant(), CPU)
        return torch.tensor(list(evaluator.validate(scorer).values()))


def _same(first: torch.Tensor, second: torch.Tensor) -> bool:
    return torch.allclose(first.double(), second.double(), rtol=1e-4, atol=1e-5)


def _require_training(method: Method) -> None:
    if not method.trains:
        raise NotApplicable("the model does not train")


def _require_ranking(method: Method) -> None:
    if method.task != "ranking":
        raise NotApplicable("for ranking models")
