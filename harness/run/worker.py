"""The Ray actor behind a Tune trial. It imports no torch: a launcher starts each of its fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import ray
from ray import tune
from ray._private.accelerators import get_accelerator_manager_for_resource
from ray.tune.result import RESULT_DUPLICATE

from harness.run.launcher import Launcher, Lost, Message, Order

ENDING = "ending"
"""The entry of a fit's last result that holds how it ended. The driver takes it out."""


class FitTrainable(tune.Trainable):
    """The driver calls `take` before a trial's first step, so that its config can stay plain."""

    def setup(self, config: object) -> None:
        self._launcher = Launcher()
        self._messages: Iterator[Message] = iter(())

    def reset_config(self, new_config: object) -> bool:
        return True

    def take(
        self, order: Order, slow_imports: Sequence[str], fit: bytes, shared: list[ray.ObjectRef]
    ) -> None:
        if ray_gpus := ray.get_gpu_ids():
            order = replace(order, gpus=[str(gpu) for gpu in ray_gpus])
        if not _has_gpu():  # Beside one, importing these would touch it.
            order = replace(order, libraries=[*order.libraries, *slow_imports])
        self._messages = self._launcher.run(order, [memoryview(each) for each in (fit, *ray.get(shared))])

    def step(self) -> dict[str, object]:
        message = next(self._messages, None)
        if message is None:
            # It ends the trial a step after its result, by when the next fit waits for this actor.
            return {RESULT_DUPLICATE: True}
        if isinstance(message, dict):
            return dict(message)
        report = {} if isinstance(message, Lost) else message.last_report
        return {**report, ENDING: (message, ray.get_runtime_context().get_node_id())}

    def cleanup(self) -> None:
        self._launcher.close()


@cache
def _has_gpu() -> bool:
    manager = get_accelerator_manager_for_resource("GPU")
    return bool(manager and manager.get_current_node_num_accelerators())
