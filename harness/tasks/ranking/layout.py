"""The columns and notes of a ranking table."""

from collections.abc import Iterator

from harness.data.grouping import MIN_GROUP_SIZE, GroupNames
from harness.data.labellers import GROUP_MEANINGS
from harness.messages import plural
from harness.tasks.facts import RankingFacts
from harness.tasks.layout import Layout, Panel
from harness.tasks.ranking.heldout import FULL, SAMPLED

CANDIDATES = {SAMPLED: "Ranking among sampled candidates", FULL: "Ranking the full catalogue"}
MOST_LISTED_GROUPS = 8
MOST_USER_COLUMNS = 4


class RankingLayout(Layout[RankingFacts]):
    uninformed_model = "random"

    @property
    def title(self) -> str:
        if self.protocol == "paper":
            return "paper protocol"
        return f"{self.protocol} protocol, repeats {'kept' if self.facts.keeps_repeats else 'dropped'}"

    @property
    def swept_metrics(self) -> list[str]:
        fairness = ["rhr", "rnd"] if self._is_by_catalogue else self._demand_metrics
        return [self.scope + name for name in (self._ndcg, f"hr_{self.facts.k}", *fairness)]

    @property
    def explained(self) -> list[str]:
        return [*self._demand_metrics, f"user_gap_{self._ndcg}", *self._by_targets, "event_mrr"]

    def panels(self, chosen: list[str], is_partial: bool = False) -> list[Panel]:
        periods = self.settings.get("folds", 1)
        caption = CANDIDATES[self.scope]
        if periods > 1:
            caption += f", over {periods} test periods"
        if chosen:
            return [Panel(caption, self.scope, [], [], chosen)]
        panels = [Panel(caption, self.scope, *self._columns(self.scope))]
        if is_partial and self.scope != FULL:
            panels.append(Panel(CANDIDATES[FULL], FULL, *self._columns(FULL)))
        if self.facts.keeps_repeats:
            names = [self.scope + name for name in self._by_targets]
            panels.append(Panel("First-time and repeated targets apart", self.scope, names, []))
        if users := self.facts.user_groups:
            groups = self.facts.measured_user_groups[:MOST_USER_COLUMNS]
            names = [f"{self.scope}{self._ndcg}_users_{users.labels[group]}" for group in groups]
            caption = f"By user group ({self.settings['user_groups']})"
            panels.append(Panel(caption, self.scope, names, [f"{self.scope}user_gap_{self._ndcg}"]))
        return panels

    def notes(self) -> list[str]:
        notes = [self.scored_note(), self._evaluated(), *self._period_notes(), *self.group_notes()]
        if self.facts.shared_vertices:
            notes.append(
                f"One set of {self.facts.users:,} vertices: each is both a user and an item, and is not "
                "its own candidate."
            )
        if short := self.facts.users_short_of_negatives:
            notes.append(
                f"{short:,} users have under {self.settings['negatives']:,} sampled negatives "
                f"(fewest: {self.facts.fewest_negatives:,})."
            )
        if self.facts.ready_made:
            notes.append(f"The split is ready-made. {self._final_fit()}")
        elif note := self.split_note():
            notes.append(note)
        elif self.protocol == "paper":
            notes.append("This protocol trains on other users' later events; use strict for a claim.")
        elif "folds" not in self.settings:
            notes.append(
                "Stored under the earlier strict protocol: one cut, and no fit on the validation period."
            )
        if self.settings.get("reads_validation"):
            notes.append("Every model observes the validation items before it ranks the test items.")
        return notes

    def scored_note(self) -> str:
        note = super().scored_note()
        if self.facts.left_out_test is None and self.protocol != "paper":
            note += " Repeats were dropped beforehand, and are not counted."
        return note

    def split_note(self) -> str | None:
        """How a log without times was split."""
        ordered_by = self.facts.ordered_by
        if ordered_by == "time" or self.facts.ready_made:
            return None
        if ordered_by == "rows":
            return "With no times, each user's last row is the test item, and the one before it validates."
        return (
            "With no times, each user's test and validation items are drawn at random "
            f"(split_seed={self.settings['split_seed']})."
        )

    def group_notes(self) -> list[str]:
        notes = ["No item groups, so no fairness metric: the data has no times, and no groups were given."]
        if groups := self.facts.item_groups:
            notes = list(self._item_group_notes(groups))
        if users := self.facts.user_groups:
            note = f"Evaluated users by {self.settings['user_groups']}: "
            note += _sizes(users, self.facts.user_group_sizes)
            if without := self.facts.users_without_group:
                note += f" {without:,} have no group, and are left out of that comparison."
            notes.append(note)
        return notes

    def group_lines(self) -> dict[str, str]:
        lines = {}
        if groups := self.facts.item_groups:
            origin = self.settings.get("item_groups") or self.facts.item_groups_from
            for name in groups.names[:MOST_LISTED_GROUPS]:
                meaning = GROUP_MEANINGS.get(str(origin), {}).get(groups.word(name))
                lines[groups.title(name)] = meaning or f"The items with this label in {origin}."
        if users := self.facts.user_groups:
            for name in users.names[:MOST_LISTED_GROUPS]:
                lines[f"{name} (users)"] = f"The users with this label in {self.settings['user_groups']}."
        return lines

    def method(self) -> list[str]:
        facts, settings = self.facts, self.settings
        known = f"{facts.users:,} users and {facts.items:,} items have a training event"
        size = f"{known}."
        if facts.log_users is not None:
            before = " before the last test period" if "folds" in settings else ""
            size = f"The log has {facts.log_users:,} users and {facts.log_items:,} items; {known}{before}."
        sentences = [size, self._split(), self._events()]
        sentences += [self.scored_note(), *self._period_notes()]
        if snapshots := facts.snapshot_events:
            sentences.append(
                f"The training events are cut into {len(snapshots)} {settings['windows']} snapshots."
            )
        if self.protocol == "paper":
            sentences.append(
                f"The held-out item is ranked among up to {settings['negatives']:,} sampled negatives."
            )
        elif facts.keeps_repeats:
            sentences.append("Repeats count as events, and every catalogue item is ranked.")
        else:
            sentences.append("Every catalogue item that is new to the user is ranked.")
        return [
            *sentences,
            f"Epochs are chosen on validation, by {settings.get('select', f'NDCG@{facts.k}')}.",
        ]

    @property
    def _is_by_catalogue(self) -> bool:
        """Whether fairness is FairDGE's, as under `paper` and in the earlier `strict`."""
        return "_gap_" not in (self.fairness_metric or "")

    @property
    def _ndcg(self) -> str:
        return f"ndcg_{self.facts.k}"

    @property
    def _by_targets(self) -> list[str]:
        return [f"{self._ndcg}_first", f"{self._ndcg}_repeat"]

    @property
    def _demand_metrics(self) -> list[str]:
        groups = self.facts.item_groups
        is_measured = groups and groups.protected in self.facts.measured_groups
        if "weighted" in (self.fairness_metric or ""):
            whole = signed = f"weighted_gap_{self.facts.k}"
        else:
            whole, signed = f"demand_gap_{self.facts.k}", f"gap_{self.facts.k}"
        return (
            [whole, f"{signed}_{groups.labels[str(groups.protected)]}"] if groups and is_measured else [whole]
        )

    def _columns(self, scope: str) -> tuple[list[str], list[str]]:
        """Of accuracy and of fairness."""
        accuracy, fairness = [f"hr_{self.facts.k}", self._ndcg], self._demand_metrics
        if self._is_by_catalogue:
            signed_gaps = fairness[1:] if self.facts.periods else []
            accuracy, fairness = [*accuracy, f"prec_{self.facts.k}"], ["rhr", "rnd", *signed_gaps]
        return [scope + name for name in accuracy], [scope + name for name in fairness]

    def _split(self) -> str:
        if self.facts.ready_made:
            return f"Its split is ready-made. {self._final_fit()}"
        if self.protocol == "paper":
            return (
                self.split_note()
                or "Each user's last item is the test item, and the one before it validates."
            )
        if "folds" not in self.settings:
            return "The log is cut by time at 80% and 90% of its events, into training, validation and test."
        if period := self.settings.get("period"):
            size = f"of {_span(period)}"
        else:
            size = f"with {100 * self.settings['period_share']:g}% of its events"
        fit = (
            "a fresh model, trained on all that came before it with the choices made on validation"
            if self.settings.get("refit", True)
            else "the validation fit"
        )
        return (
            f"The log ends in a validation period and {plural(self.settings['folds'], 'test period')}, each "
            f"{size}. Each test period is ranked by {fit}. A user's value is their mean over periods."
        )

    def _final_fit(self) -> str:
        """Of a ready-made split."""
        if self.settings.get("refit"):
            return "The tested model is trained on its training and validation events."
        if self.protocol == "paper":
            return "No model trains on its validation events, as is the rule under paper; strict does."
        return "The tested model is not trained on its validation events."

    def _period_notes(self) -> Iterator[str]:
        periods, settings = self.facts.periods, self.settings
        if period := settings.get("period"):
            yield f"Test periods of {_span(period)} (UTC): {'; '.join(each.dates for each in periods)}."
        if self.protocol == "live":
            every = f" of {_span(settings['step'])}" if "step" in settings else ""
            steps = plural(sum(each.steps for each in periods), "step")
            yield f"Replayed in {steps}{every}. Before each, a model has observed every earlier event."
        if settings.get("refit") is False and self.facts.left_out_test is not None:
            yield "The validation fit is kept for the test, and observes the events since."

    def _item_group_notes(self, groups: GroupNames) -> Iterator[str]:
        facts, periods = self.facts, self.facts.periods
        origin = self.settings.get("item_groups") or facts.item_groups_from
        last = ", last period" if len(periods) > 1 else ""
        yield f"Item groups ({origin}{last}): {_sizes(groups, facts.group_sizes)}"
        if remark := facts.item_groups_remark:
            yield remark
        if (protected := groups.protected) is None:
            yield "No item group is protected. Name one with --set protected=NAME."
            return
        word, size = groups.word(protected), facts.group_sizes.get(protected, 0)
        sizes = [period.group_sizes.get(protected, 0) for period in periods] or [size]
        missed = [str(number) for number, count in enumerate(sizes, 1) if count < MIN_GROUP_SIZE]
        if len(missed) == len(sizes):
            yield (
                f"There are {'too few' if any(sizes) else 'no'} {word} items, so only the other "
                "groups are measured."
            )
        elif missed:
            yield f"In test period {' and '.join(missed)}, {word} items are too few and drop out."
        if (by_chance := facts.labelled_by_chance) is not None:
            yield (
                f"With the times shuffled, so that nothing rises, this rule calls {by_chance:,} items {word}."
            )


def _span(span: int | str) -> str:
    return span if isinstance(span, str) else plural(span, "event")


def _sizes(groups: GroupNames, sizes: dict[str, int]) -> str:
    by_size = sorted(sizes, key=lambda name: (name != groups.protected, -sizes[name]))
    shown = [name for name in sizes if name in by_size[:MOST_LISTED_GROUPS]]
    text = ", ".join(f"{groups.title(name)} {sizes[name]:,}" for name in shown)
    text += f" and {len(sizes) - len(shown):,} more." if len(shown) < len(sizes) else "."
    if groups.protected and groups.side == "item" and not groups.reference:
        text += f" Protected: {groups.title(groups.protected)}."
    if small := [groups.word(name) for name in sizes if sizes[name] < MIN_GROUP_SIZE]:
        named = ", ".join(small) if len(small) <= MOST_LISTED_GROUPS else f"{len(small):,} groups"
        text += f" Too small to measure (under {MIN_GROUP_SIZE}): {named}."
    return text
