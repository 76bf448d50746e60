"""Epochs of FairDGE and GCN, and the ranking metrics, against what bounds them or what they replace."""

from functools import cache

import torch
from stock import StockFairDGE, StockGCN
from timing import overhead, side_by_side, speed_up

from harness.data.loading import load_log
from harness.kernels.linear import product
from harness.methods.lookup import find_method
from harness.model import DotScorer
from harness.results.record import answer_name
from harness.results.scores import score
from harness.tasks.ranking.evaluation import RankingEvaluator
from harness.tasks.ranking.heldout import LIST_LENGTH
from harness.tasks.ranking.preparation import prepare
from harness.tasks.ranking.settings import RankingSettings
from harness.tasks.ranking.view import RankingView


@cache
def prepared(name, **settings):
    return prepare(load_log(name), RankingSettings(protocol="paper", **settings))


def load(name, **settings):
    return prepared(name, **settings).periods[0]


def validate(data, evaluator, scorer):
    """Every standard metric, in both scopes."""
    answers = evaluator.answer(scorer, data.periods[0].valid, data.scopes)
    return score(data, {answer_name(0, "valid", scope): each for scope, each in answers.items()}, "valid")[0]


def build(name, data, model_class=None):
    method = find_method(name)
    torch.manual_seed(0)
    view = RankingView(data.training)
    return model_class(method.config, view) if model_class else method.build(view)


def nominal_products(model, multiply):
    """For each layer and step of both GRUs: an input and a state product, and two gradients of each."""
    config, view = model.config, model.view
    states, weight = torch.randn(view.n_vertices, config.width), torch.randn(3 * config.width, config.width)
    gates = torch.randn(view.n_vertices, 3 * config.width)
    states_by_feature = states.T.contiguous()

    def work():
        for _ in range(2 * (config.degree_layers + config.structure_layers) * view.n_snapshots):
            multiply(states, weight)
            multiply(gates, weight.T)
            multiply(states_by_feature, gates.T)

    return work


def fairdge_against_products():
    model = build("fairdge-paper", load("ml-100k"))
    default, fastest = nominal_products(model, torch.nn.functional.linear), nominal_products(model, product)
    ours, default, fastest = side_by_side(model.train_epoch, default, fastest, rounds=9)
    work = "fairdge-paper epoch, ml-100k"
    return [
        overhead(work, "its GRUs' nominal products by torch.mm", ours, default, at_most=1.4),
        overhead(work, "the same products by the routine that it uses", ours, fastest),
    ]


def against_stock(name, stock_class, data):
    ours, stock = build(name, data), build(name, data, stock_class)
    with torch.no_grad():
        logits = [model.eval().scorer().pairs(model.view.edges) for model in (ours, stock)]
    torch.testing.assert_close(*logits, rtol=1e-3, atol=1e-4)
    return side_by_side(ours.train().train_epoch, stock.train().train_epoch, rounds=5)


def fairdge_against_stock():
    data = load("amazon-grocery", snapshots=5, windows="equal-count")
    return [
        speed_up(
            f"{name} epoch, amazon-grocery", "GCNConv and nn.GRU", *against_stock(name, StockFairDGE, data), 2
        )
        for name in ("fairdge", "fairdge-paper")
    ]


def gcn_against_stock():
    times = against_stock("gcn", StockGCN, load("fairdge-movielens"))
    return [speed_up("gcn epoch, fairdge-movielens", "GCNConv and gathered scores", *times, 10)]


def metrics_against_topk():
    return [_metrics_row(name) for name in ("ml-100k", "fairdge-movielens")]


def _metrics_row(name):
    data = load(name)
    torch.manual_seed(0)
    scorer = DotScorer(torch.randn(data.training.n_users, 64), torch.randn(data.training.n_items, 64))
    evaluator, users = RankingEvaluator(data, torch.device("cpu")), torch.as_tensor(data.valid.users)
    times = side_by_side(
        lambda: validate(prepared(name), evaluator, scorer),
        lambda: scorer.block(users).topk(LIST_LENGTH),
        rounds=15,
    )
    return overhead(f"all sampled and full metrics, {name}", "the score product and topk", *times, at_most=3)
