"""EdgeBank, and TGN against PyTorch Geometric's own classes."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import TGNMemory
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator

from harness.baselines.tgn_networks import NONE, Memory, TemporalNetwork
from harness.methods.lookup import find_method
from support import build_model, make_log, ranking_data, run, sequence_view


@pytest.mark.parametrize(
    ("window", "expected"), [(None, [[1, 1, 0], [0, 1, 1]]), (0.5, [[0, 1, 0], [0, 0, 1]])]
)
def test_edgebank_remembers_the_pairs_of_its_window(window, expected):
    view = sequence_view([[0, 1], [1, 2]], [[0, 5], [4, 10]])
    scorer = find_method("edgebank", {"window": window}).build(view).scorer()
    assert scorer.block(torch.arange(2)).tolist() == expected


def random_batches():
    random = np.random.default_rng(0)
    columns = random.integers(6, size=60), 6 + random.integers(6, size=60), 1.0 + np.arange(60) * 3
    return list(zip(*(np.split(each, 6) for each in columns), strict=True))


def network_and_memory(batches):
    torch.manual_seed(0)
    network, memory = TemporalNetwork(8, heads=2, neighbours=3, dropout_rate=0), Memory(8, "cpu")
    memory.make_room(13)
    for batch in batches:
        network.take_in(memory, *batch)
    return network, memory


def assert_same_gradients(ours, theirs, parameters):
    assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    gradients = (
        torch.autograd.grad(each.square().sum(), parameters, retain_graph=True) for each in (ours, theirs)
    )
    assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_the_memory_is_pygs_in_values_and_gradients():
    network, memory = network_and_memory(random_batches())
    theirs = TGNMemory(13, 0, 8, 8, IdentityMessage(0, 8, 8), LastAggregator())
    theirs.gru, theirs.time_enc = network.gru, network.time_encoder
    # Without edge features it keeps only its first message's empty row.
    theirs.msg_s_module.forward = theirs.msg_d_module.forward = lambda own, other, _, times: torch.cat(
        [own, other, times], 1
    )
    for sources, targets, times in (map(torch.from_numpy, batch) for batch in random_batches()):
        theirs.update_state(sources, targets, times.long(), torch.zeros(10, 0))
        theirs.detach()
        # It also feeds an empty message to a vertex without one, where the paper leaves the state at 0.
        theirs.memory[theirs.last_update == 0] = 0
    parameters = [*network.gru.parameters(), *network.time_encoder.parameters()]
    assert_same_gradients(network.updated(memory, np.arange(12)), theirs(torch.arange(12))[0], parameters)


def test_the_attention_is_pygs_on_each_vertexs_latest_events():
    network, memory = network_and_memory(batches := random_batches()[:2])
    sources, targets, times = map(np.concatenate, zip(*batches, strict=True))
    edges = []
    for vertex in range(13):
        events = np.flatnonzero((sources == vertex) | (targets == vertex))[-3:]
        edges += [
            (sources[each] + targets[each] - vertex, vertex, times[-1] - times[each]) for each in events
        ]
    others, own, ages = map(torch.tensor, zip(*edges, strict=True))
    states = network.updated(memory, np.arange(13))
    expected = network.attention(states, torch.stack([others, own]), network.time_encoder(ages.float()))
    assert (memory.latest_neighbours(np.array([12]), 3)[0] == NONE).all()
    parameters = [each for name, each in network.named_parameters() if "lin_key.bias" not in name]
    assert_same_gradients(network.embed(memory, np.arange(13))[0], expected, parameters)


def test_a_batch_is_scored_before_it_reaches_the_memory():
    model = build_model("tgn", width=8, batch_events=100)
    sizes, embed = [], model.network.embed
    model.network.embed = lambda memory, vertices: (
        sizes.append(len(memory.neighbours)) or embed(memory, vertices)
    )
    model.train_epoch()
    assert sizes == list(range(0, 2 * model.view.n_events, 200))


def test_tgn_learns_what_is_wanted_now_from_the_events_that_it_observes():
    random = np.random.default_rng(0)
    hot = random.integers(60, size=(40, 3))
    rows = [(random.integers(50), random.choice(hot[number // 60]), 60 * number) for number in range(2400)]
    settings = {"width": 16, "epochs": 3, "lr": 0.01, "batch_events": 20}
    live, frozen = (
        run("tgn", ranking_data(make_log(rows), repeats="keep", **data), stage="search", **settings)
        for data in ({"protocol": "live", "step": 10}, {"protocol": "strict"})
    )
    assert live.record.validation["full/event_mrr"] > 3 * frozen.record.validation["full/event_mrr"]
