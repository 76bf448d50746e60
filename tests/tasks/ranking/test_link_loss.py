import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, logsigmoid

from harness.data.labellers import HEAD, RISING
from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN
from harness.model import DotScorer, Encoder, LinkLosses
from harness.plan.trial import Trial
from harness.run.assembly import run_trial
from harness.tasks.base import Dataset
from harness.tasks.ranking.view import FairSettings, RankingView
from support import build_model, run, small_data, write_model

ENCODERS = [name for name in BUILT_IN if issubclass(find_method(name).model_class, Encoder)]


@pytest.mark.parametrize("size", [None, 500])
@pytest.mark.parametrize("loss", ["bpr", "softmax"])
def test_each_loss_is_its_plain_formula_on_each_edge_once(loss, size):
    data, batches = small_data().training, []
    view = RankingView(data, fair=FairSettings(fair_weight=2))
    torch.manual_seed(0)
    scorer = DotScorer(torch.randn(view.n_users, 4), torch.randn(view.n_items, 4))
    matrix = scorer.block(torch.arange(view.n_users))
    for _ in view.steps(loss, size, 7):
        links = view.score_links(scorer)
        negatives, positive = links.negatives, matrix[links.users, links.items]
        assert not data.matrix.toarray()[negatives.users, negatives.items].any()
        if loss == "bpr":
            expected = -logsigmoid(positive - matrix[links.users, negatives.items])
        else:
            rivals = torch.stack(
                [matrix[user, negatives.items[negatives.users == user]] for user in links.users]
            )
            assert rivals.shape[1] == 7
            expected = cross_entropy(
                torch.column_stack([positive, rivals]), 0 * links.users, reduction="none"
            )
        groups = view.groups[links.items]
        gap = (expected[groups == RISING].mean() - expected[groups == HEAD].mean()).abs()
        torch.testing.assert_close(view.loss(links), expected.mean() + 2 * gap)
        batches.append(links.users * view.n_items + links.items)
    assert len(batches) == -(-data.n_edges // (size or data.n_edges))
    assert torch.cat(batches).sort().values.tolist() == (data.users * view.n_items + data.items).tolist()
    assert len(view.score_links(scorer).items) == data.n_edges


def test_a_batch_without_one_side_has_no_fairness_gap():
    view = RankingView(small_data().training)
    items = (view.groups == HEAD).nonzero().flatten()
    assert view.fairness_gap(LinkLosses(0 * items, items, torch.ones(len(items)))) == 0


@pytest.mark.parametrize("name", ENCODERS)
def test_every_encoder_takes_each_loss_in_batches_and_with_fair(name):
    name += "" if find_method(name).model_class.has_fair_loss else "+fair"
    first, size = {}, len(build_model(name).epoch_edges().users) // 2 + 1
    for loss in ("bce", "bpr", "softmax"):
        model = build_model(name, loss=loss, batch_size=size, softmax_negatives=30)
        first[loss] = float(model.train_epoch()["loss"])
        assert model.view.steps_taken == 2 and np.isfinite(first[loss])
    assert first["bce"] != first["bpr"] < first["softmax"]


@pytest.mark.parametrize("loss", ["bpr", "softmax"])
def test_each_loss_learns_more_than_popularity(loss):
    learned = run("lightgcn", stage="search", loss=loss, batch_size=512, epochs=6, lr=0.05).record
    assert learned.validation["full/ndcg_20"] > 1.5 * run("popularity").record.validation["full/ndcg_20"]


OWN_EPOCH = """
class Own(Encoder):
    class Config(EncoderConfig):
        {field}
    def encode(self):
        return self.ids
    def train_epoch(self):
        return {{"loss": self.view.loss(self.scorer())}}
"""


@pytest.mark.parametrize(
    ("field", "settings", "error"),
    [
        ("pass", {}, None),
        ("pass", {"loss": "bpr"}, "loss would change nothing"),
        ("pass", {"batch_size": 9}, "Name it train_step()"),
        ("batch_size: int = 4", {"batch_size": 9}, None),
    ],
)
def test_an_epoch_of_its_own_cannot_ignore_them_in_silence(tmp_path, field, settings, error):
    method = find_method(
        f"{write_model(tmp_path, OWN_EPOCH.format(field=field))}:Own", settings | {"epochs": 1}
    )
    record = run_trial(Trial(Dataset("test", small_data()), method)).record
    assert error in record.error if error else not record.failed
