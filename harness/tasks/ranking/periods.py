"""Each fit's period: its training data, the events that the model then observes, and the targets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from harness.data.grouping import Grouping, all_names
from harness.tasks.ranking.heldout import HeldOut, Period, Stream
from harness.tasks.ranking.split import STEPS, Cut, step_starts
from harness.tasks.ranking.timeline import Timeline, Vocabulary
from harness.tasks.ranking.training_data import TrainingData


def make_periods(timeline: Timeline, cuts: Sequence[Cut]) -> tuple[Period, ...]:
    settings, periods = timeline.settings, list[Period]()
    for cut in cuts:
        fitted = cut if settings.refit else cuts[0]
        training = timeline.training(fitted) if fitted is cut else periods[0].training
        parts = _Parts(timeline, cut, Vocabulary(timeline, fitted.train), training)
        if settings.protocol == "paper":
            periods.append(Period(training, *parts.sampled(), settings.split_seed))
        else:
            periods.append(Period(training, parts.later("valid"), parts.later("test"), settings.split_seed))
    return tuple(periods)


class _Parts:
    """The held-out parts of one cut. `known` has the events that its model is trained on."""

    def __init__(self, timeline: Timeline, cut: Cut, known: Vocabulary, training: TrainingData) -> None:
        self.timeline, self.settings = timeline, timeline.settings
        self.cut, self.known, self.training = cut, known, training

    def sampled(self) -> tuple[HeldOut, HeldOut]:
        """The validation and the test part of `paper`."""
        valid, negatives, seed = self._at_once("valid"), self.settings.negatives, self.settings.split_seed
        rows, items = valid.targets.nonzero()
        hidden = self.training.hidden
        hidden = hidden + csr_array(
            (np.ones(len(rows), bool), (valid.users[rows], items)), shape=hidden.shape
        )
        test = self._at_once("test")
        test = replace(test, masked=hidden[test.users], negatives=negatives, seed=(seed, 1))
        if self.settings.reads_validation:
            assert self.cut.valid is not None
            stream = self._stream(np.flatnonzero(self.cut.valid & self.known.is_seen), None)
            test = replace(test, stream=stream, observed=np.full(len(test.users), len(stream.users)))
        return replace(valid, negatives=negatives), test

    def later(self, name: str) -> HeldOut | None:
        """A part of `strict` or `live`."""
        if (mask := getattr(self.cut, name)) is None:
            return None
        held, since_fit = np.flatnonzero(mask), np.flatnonzero(self.cut.train & ~self.known.train)
        is_live, times = self.training.is_live, self.timeline.times
        if not len(held) or not (is_live or len(since_fit)):
            return self._at_once(name)
        observed, events = np.full(len(held), len(since_fit)), since_fit
        if is_live and times is not None:
            observed += step_starts(times[held], self.cut.start, self.settings.step)
            events = np.concatenate([since_fit, held])
        timeline, stream = self.timeline, self._stream(events, np.unique(observed))
        users = pd.Index(stream.user_ids).get_indexer(timeline.user_ids)[timeline.users[held]]
        items = pd.Index(stream.item_ids).get_indexer(timeline.item_ids)[timeline.items[held]]
        is_candidate = items < stream.vertex_counts(self.training)[1][observed]
        return self._held_out(name, users, np.where(is_candidate, items, -1), observed, stream)

    def _at_once(self, name: str) -> HeldOut:
        mask = getattr(self.cut, name)
        users, items = self.known.rows[mask], self.known.columns[mask]
        part = self._held_out(name, users, items, np.zeros_like(users), None)
        return replace(part, masked=self.training.hidden[part.users])

    def _held_out(
        self, name: str, users: np.ndarray, items: np.ndarray, observed: np.ndarray, stream: Stream | None
    ) -> HeldOut:
        """From the part's events. A user or an item that cannot be ranked is -1."""
        ids = stream or self.training
        is_scored, n_users = (users >= 0) & (items >= 0), len(ids.user_ids)
        lists, rows = np.unique((observed * n_users + users)[is_scored], return_inverse=True)

        def by_target(values: np.ndarray) -> csr_array:
            entries = (values[is_scored], (rows, items[is_scored]))
            matrix = csr_array(entries, shape=(len(lists), len(ids.item_ids))).sorted_indices()
            matrix.eliminate_zeros()
            return matrix

        events = by_target(np.ones(len(users), dtype=np.int32))
        is_first_time = self.timeline.is_first_time[getattr(self.cut, name)]
        new_users = int((users < 0).sum())
        return HeldOut(
            users=lists % n_users,
            targets=events.astype(bool),
            masked=None,
            seed=(self.settings.split_seed, int(name == "test")),
            events=events,
            first_time=by_target(is_first_time) if self.training.keeps_repeats else None,
            unscored=(self._dropped_repeats(name), int((~is_scored).sum()) - new_users, new_users),
            stream=stream,
            observed=lists // n_users if stream else None,
        )

    def _dropped_repeats(self, name: str) -> int:
        if (log := self.timeline.log.repeats) is None:
            return 0
        if "part" in log.events:
            return int((log.events["part"] == name).sum())
        if self.cut.start is None:  # Under `paper` the test items are the last new ones.
            return 0
        times = log.events["time"]
        return int(
            times.between(self.cut.start, times.max() if self.cut.end is None else self.cut.end - 1).sum()
        )

    def _stream(self, events: np.ndarray, steps: np.ndarray | None) -> Stream:
        """Of these events. `steps` counts those before each step; without it the training groups stay."""
        timeline, known, training = self.timeline, self.known, self.training
        if training.shared_vertices:
            codes = np.column_stack([timeline.users[events], timeline.items[events]]).ravel()
            numbers = np.column_stack([known.rows[events], known.columns[events]]).ravel()
            numbers, user_ids = _numbered_on(numbers, codes, known.user_ids, timeline.user_ids)
            users, items, item_ids = numbers[0::2], numbers[1::2], user_ids
        else:
            users, user_ids = _numbered_on(
                known.rows[events], timeline.users[events], known.user_ids, timeline.user_ids
            )
            items, item_ids = _numbered_on(
                known.columns[events], timeline.items[events], known.item_ids, timeline.item_ids
            )
        groups = training.item_groups
        stream = Stream(
            user_ids=user_ids,
            item_ids=item_ids,
            users=users,
            items=items,
            times=None if timeline.times is None else timeline.times[events],
            ratings=None if timeline.ratings is None else timeline.ratings[events],
            windows=str(self.settings.windows),
            user_groups=timeline.groups.of_users(user_ids),
            item_groups=groups and groups.without_members(),
            labellings=groups.codes[None] if groups else None,
            labelled_after=np.zeros(1, dtype=np.int64),
            expected_demand=training.expected_demand,
        )
        return self._labelled(stream, groups, steps) if groups and steps is not None else stream

    def _labelled(self, stream: Stream, at_fit: Grouping, steps: np.ndarray) -> Stream:
        """With the groups before each step, or `STEPS` times where there are more."""
        if self.timeline.groups.given_items:
            groupings = [self.timeline.groups.given(stream.item_ids)]
            after = stream.labelled_after
        else:
            after = np.unique(steps[np.arange(STEPS) * len(steps) // STEPS])
            n_items = stream.vertex_counts(self.training)[1]
            groupings = [self._label(stream, count, n_items[count]) for count in after]
        names = all_names([at_fit, *groupings])
        codes = [pd.Index(names.names).get_indexer(each.names)[each.codes] for each in groupings]
        return replace(
            stream,
            item_groups=names,
            labellings=np.array(codes, dtype=np.int32),
            labelled_after=after,
            expected_demand=self.timeline.expected_demand(self.cut, names),
        )

    def _label(self, stream: Stream, count: int, n_items: int) -> Grouping:
        """Of all the stream's items, from the first `count` of its events."""
        earlier = self.known.history
        assert earlier is not None and stream.times is not None
        items = np.concatenate([earlier.items, stream.items[:count]])
        times = np.concatenate([earlier.times, stream.times[:count]])
        if self.cut.start is None:  # A ready-made split's parts can overlap in time.
            order = times.argsort(stable=True)
            items, times = items[order], times[order]
        history = self.timeline.history(stream.item_ids[:n_items], items, times)
        groups = self.timeline.groups.labelled(history)
        # Until the next labelling, a new item joins the latest of the items with the fewest events.
        counts = history.counts()[items]
        newcomers = groups.codes[items[np.flatnonzero(counts == counts.min())[-1]]]
        missing = len(stream.item_ids) - n_items
        return groups.with_members(np.pad(groups.codes, (0, missing), constant_values=newcomers))


def _numbered_on(
    numbers: np.ndarray, codes: np.ndarray, known_ids: np.ndarray, all_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers with each -1 replaced, in order of first appearance, and the id of every number."""
    is_new, numbers = numbers < 0, numbers.copy()
    arrivals, new = pd.factorize(codes[is_new])
    numbers[is_new] = len(known_ids) + arrivals
    return numbers, np.concatenate([known_ids, all_ids[new]])
