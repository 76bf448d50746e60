import pytest

from harness.methods.lookup import find_method
from harness.methods.registry import BUILT_IN
from harness.plan.spaces import FOLDER, load_space

BASELINES = [name for name, target in BUILT_IN.items() if target.startswith("harness.baselines.")]


@pytest.mark.parametrize(
    "name", [name for name in BASELINES if name not in {"random", "popularity", "recency", "majority"}]
)
def test_a_space_holds_the_defaults_and_the_trade_off_weights(name):
    assert (FOLDER / f"{name}.yaml").exists()
    method = find_method(name)
    space = load_space(method)
    assert all(dimension.contains(method.settings[key]) for key, dimension in space.items())
    assert method.trade_off < space.keys()
    assert not space.keys() & {"epochs", "patience"}
