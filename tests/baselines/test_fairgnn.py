import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from harness.data.labellers import HEAD, TAIL
from harness.errors import ImpossiblePairing
from harness.methods.lookup import find_method
from support import build_model, small_data, with_groups


def first_gradient(name, training=None, **settings):
    model = build_model(name, training, dropout=0, **settings)
    torch.manual_seed(1)
    model.train_epoch()
    return model.ids.grad


def test_labels_reach_the_encoder_through_either_term_and_nothing_else():
    permuted = with_groups(np.random.default_rng(0).permutation(small_data().training.item_groups.codes))
    plain = first_gradient("gcn", init_scale=1)
    assert_close(
        first_gradient("fairgnn", permuted, alpha=0, beta=0, init_scale=1), plain, atol=1e-9, rtol=1e-5
    )
    for weights in ({"alpha": 1, "beta": 0}, {"alpha": 0, "beta": 1}):
        change = first_gradient("fairgnn", permuted, **weights) - first_gradient("fairgnn", **weights)
        assert change.norm() > 1e-3 * plain.norm()


def test_with_two_groups_the_covariance_is_the_originals():
    is_head = small_data().training.head
    model = build_model("fairgnn", with_groups(np.where(is_head, HEAD, TAIL)), init_scale=3)
    scores = model.view.score_links(model.scorer())
    probabilities = torch.cat([scores.positive_logits, scores.negative_logits]).sigmoid().detach()
    sensitive = is_head[torch.cat([model.view.edges.items, scores.negatives.items])]
    expected = abs(np.cov(sensitive, probabilities, bias=True)[0, 1])
    assert model.covariance(scores).item() == pytest.approx(expected, rel=1e-3)


def test_covariance_falls_as_alpha_rises(trained):
    models = [trained("fairgnn", 60, alpha=alpha, beta=0, width=16) for alpha in (0, 1, 10)]
    none, some, much = (model.covariance(model.view.score_links(model.scorer())) for model in models)
    assert none > some > much
    assert much < none / 3


def test_a_fresh_probe_finds_planted_groups_less_well_with_the_adversary(trained):
    clusters = np.array(
        [int(item.removeprefix("rising").removeprefix("i")) % 8 for item in small_data().training.item_ids]
    )
    groups = clusters % 3

    def probe(beta, seed):
        model = trained(
            "fairgnn", 150, training=with_groups(groups), seed=seed, alpha=0, beta=beta, width=8, lr=0.02
        )
        items = model.scorer().embeddings()[1].detach().numpy()
        classifier = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        return cross_val_score(classifier, items, groups, cv=3, scoring="balanced_accuracy").mean()

    plain, hidden = (np.mean([probe(beta, seed) for seed in range(3)]) for beta in (0, 0.3))
    assert hidden < plain - 0.1


def test_the_adversary_weighs_the_groups_equally():
    model = build_model("fairgnn")
    items, groups = model.ids[model.view.n_users :], model.view.groups
    logits = model.adversary(items)
    assert_close(model.adversary.loss(items), cross_entropy(logits, groups, weight=1 / groups.bincount()))
    expected = balanced_accuracy_score(groups, logits.argmax(dim=1))
    assert model.adversary.balanced_accuracy(items).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["fairgnn", "fairvgnn"])
def test_a_missing_group_is_an_impossible_pairing(name):
    with pytest.raises(ImpossiblePairing, match=r"T2H\) has 0"):
        find_method(name).check(with_groups(np.where(small_data().training.head, HEAD, TAIL)))
