import sys

import pytest

from harness.errors import ImpossiblePairing, InputError
from harness.methods.lookup import find_method
from support import run, small_data

pytestmark = pytest.mark.parametrize("name", ["evolvegcn", "mpnn-lstm"])


def test_a_trial_runs_and_repeats_on_the_librarys_layers(library, name):
    first, second = (run(name, backend="pyg-temporal", epochs=3, eval_every=1, width=8) for _ in range(2))
    assert first.record.metrics == second.record.metrics
    assert first.curves["train/loss"].iloc[-1] < first.curves["train/loss"].iloc[0]


def test_a_missing_library_is_bad_input_with_the_install_command(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "torch_geometric_temporal", None)
    find_method(name).check(small_data().training)
    with pytest.raises(InputError, match="pip install --no-deps torch-geometric-temporal") as raised:
        find_method(name, {"backend": "pyg-temporal"}).check(small_data().training)
    # A suite would skip an impossible pairing and succeed.
    assert not isinstance(raised.value, ImpossiblePairing)
