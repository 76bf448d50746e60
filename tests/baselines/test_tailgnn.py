import torch
from torch.nn.functional import leaky_relu
from torch.testing import assert_close

from harness.baselines.tailgnn import TranslationLayer, forge_tails
from harness.tasks.graph import Graph
from support import build_model


def edge_set(graph):
    return set(map(tuple, graph.edge_index.T.tolist()))


def test_heads_keep_one_to_k_of_their_incoming_edges_and_tails_keep_all():
    model = build_model("tailgnn", tail_degree=5)
    graph, forged = model.view.graph, model.forged
    is_head = graph.degree > 5
    assert forged.degree[is_head].unique().tolist() == [1, 2, 3, 4, 5]
    assert (~is_head).any()
    assert forged.degree[~is_head].equal(graph.degree[~is_head])
    assert edge_set(forged) < edge_set(graph)
    assert len(edge_set(forged)) == forged.edge_index.shape[1]


def test_forging_depends_on_the_seed_and_not_on_the_order_of_the_edges():
    graph = build_model("tailgnn").view.graph

    def forge(edge_index, seed):
        torch.manual_seed(seed)
        return edge_set(forge_tails(Graph(edge_index, graph.n_vertices), 5))

    assert forge(graph.edge_index, 0) == forge(graph.edge_index.flip(1), 0) != forge(graph.edge_index, 1)


def test_a_tail_gets_one_more_neighbour_which_is_its_missing_information():
    graph = build_model("tailgnn").forged
    layer, features = TranslationLayer(6), torch.randn(graph.n_vertices, 6)
    incoming = torch.zeros(graph.n_vertices, graph.n_vertices)
    incoming[graph.edge_index[1], graph.edge_index[0]] = 1
    degree = incoming.sum(dim=1, keepdim=True)
    mean = incoming @ features / degree
    scale, shift = (
        leaky_relu(features @ part.weight[:, :6].T + mean @ part.weight[:, 6:].T, 0.2)
        for part in (layer.scale, layer.shift)
    )
    expected = features + (1 + scale) * layer.relation + shift - mean

    (head, missing), (tail, _) = layer(features, graph, as_tail=False), layer(features, graph, as_tail=True)

    assert_close(missing, expected)
    assert_close((degree + 1) * head, (features + incoming @ features) @ layer.linear.weight.T)
    assert_close((degree + 2) * tail - (degree + 1) * head, expected @ layer.linear.weight.T)


def test_scoring_supplies_missing_information_to_every_vertex():
    model = build_model("tailgnn").eval()
    before = model.encode()
    model.second.relation.data += 1
    assert (model.encode() != before).any(dim=1).all()


def test_the_missing_information_of_heads_falls_as_mu_rises(trained):
    models = [trained("tailgnn", 40, mu=mu, width=16) for mu in (0, 0.01, 1)]
    none, some, much = (model.train_epoch()["missing"] for model in models)
    assert none > some > much


def test_the_discriminator_tells_heads_from_forged_tails_less_well_as_eta_rises(trained):
    def error(eta):
        model = trained("tailgnn", 80, eta=eta, width=16, lr=0.01).train()
        return sum(model.train_epoch()["discriminator"] for _ in range(20)) / 20

    assert error(0) < error(1) - 0.1


def test_a_graph_without_heads_still_trains():
    losses = build_model("tailgnn", tail_degree=1000).train_epoch()
    assert losses["head_share"] == losses["missing"] == 0
    assert losses["loss"] == losses["link"] > 0
