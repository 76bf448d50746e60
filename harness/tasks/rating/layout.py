"""The columns and notes of a rating table."""

import pandas as pd

from harness.tasks.base import BEST, SWING
from harness.tasks.facts import RatingFacts
from harness.tasks.layout import Layout, Panel, counted

ACCURACY = ["accuracy", "auroc"]


class RatingLayout(Layout[RatingFacts]):
    uninformed_model = "majority"
    reports_final_epoch = True
    with_stability = ("eo_gap",)

    @property
    def title(self) -> str:
        return "rating task"

    @property
    def swept_metrics(self) -> list[str]:
        return self.headline

    @property
    def explained(self) -> list[str]:
        return ["eo_gap_floor", f"{SWING}eo_gap"]

    def panels(self, chosen: list[str], is_partial: bool = False) -> list[Panel]:
        if chosen:
            return [Panel("Final epoch, unless a column says best", "", [], [], chosen)]
        return [
            Panel("Final epoch", "", ACCURACY, ["eo_gap", f"{SWING}eo_gap"]),
            Panel(
                "Best epoch, chosen on validation",
                BEST,
                [BEST + name for name in ACCURACY],
                [f"{BEST}eo_gap"],
            ),
        ]

    def notes(self) -> list[str]:
        notes = [self.scored_note(), self._evaluated()]
        if dropped := self.facts.left_out:
            notes.append(f"Ratings left out: {counted(dropped)}.")
        for group, ratings in self.facts.missing_classes["test"].items():
            notes.append(
                f"Group {group} has no test rating of {', '.join(ratings)}; that rate is not in the gap."
            )
        sizes = ", ".join(f"{name} {size:,}" for name, size in self.facts.group_sizes.items())
        notes.append(f"User groups: {sizes}.")
        if self.facts.ready_made:
            notes.append("The split is ready-made, and is used as given.")
        return notes

    def group_lines(self) -> dict[str, str]:
        return {name: f"The users with this {self.facts.attribute}." for name in self.facts.group_sizes}

    def by_user(self, details: pd.DataFrame) -> pd.DataFrame:
        table = details.groupby("user").agg(group=("group", "first"), ratings=("rating", "size"))
        for scope in ("", BEST):
            if f"{scope}predicted" in details:
                is_right = details[f"{scope}predicted"] == details["rating"]
                table[f"{scope}accuracy"] = is_right.groupby(details["user"]).mean()
        return table.reset_index()

    def method(self) -> list[str]:
        facts = self.facts
        best = (
            "the one with the smallest validation EO gap among those whose validation accuracy exceeds "
            f"{facts.accuracy_floor:.2f}"
        )
        return [
            f"The ratings are by {facts.users:,} users, of {facts.items:,} items.",
            "Their ready-made split is used as given."
            if facts.ready_made
            else "They are split at random into training, validation and test.",
            self._events(),
            f"The sensitive attribute is {facts.attribute}.",
            "The best epoch is "
            f"{'chosen by ' + self.settings['select'] if 'select' in self.settings else best}.",
        ]
