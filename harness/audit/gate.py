"""An audit's verdict, and the thresholds that lists must keep before they are released."""

import math
from dataclasses import dataclass

from harness.audit.findings import REFERENCES, Audit
from harness.errors import InputError, unknown_name

TOLERANCE = 0.05
"""Without a threshold, a smaller difference between exposure and demand counts as none."""
FLOODED = 0.5
"""The protected items flood the lists if the others get less than this part of their demand."""


@dataclass(frozen=True)
class Gate:
    max_shortfall: float | None = None
    max_gap: float | None = None
    against: str = "demand"

    def __post_init__(self) -> None:
        if self.against not in REFERENCES:
            raise unknown_name("reference", self.against, REFERENCES)
        for flag, limit in (("--max-shortfall", self.max_shortfall), ("--max-gap", self.max_gap)):
            if limit is not None and not 0 <= limit <= 1:
                raise InputError(f"{flag} is a share from 0 to 1, not {limit}.")

    def judge(self, result: Audit) -> None:
        """Fill in `passed`, `failures`, `verdict` and `next_step`."""
        is_set = (self.max_shortfall, self.max_gap) != (None, None)
        gate = self if is_set else Gate(TOLERANCE, against=self.against)
        unchecked = gate._unchecked(result)
        doubts = [*result.problems, *unchecked]
        breaches = [] if unchecked else gate._breaches(result)
        if is_set:
            result.failures = [*doubts, *breaches]
            result.passed = not result.failures
        if doubts:
            result.verdict = f"These lists cannot be judged. {doubts[0]}"
            result.next_step = "Mend that, and audit them again. Until then, do not rely on the shares below."
        elif breaches:
            result.verdict = f"These lists {'fail the gate: they ' if is_set else ''}{_fault(result, gate)}."
            result.next_step = (
                "Pass the system's scored candidates to `harness rerank`, which moves each group's places to "
                "its demand, and audit the lists that it writes."
            )
        elif is_set:
            result.verdict = "These lists pass the gate."
            result.next_step = "Release them, and audit them again with --as-of once their period is over."
        else:
            result.verdict = f"These lists do not starve the {result.protected_word} items."
            result.next_step = (
                "To keep it so, audit each release with --max-gap 0.05, which checks every group."
            )

    def _unchecked(self, result: Audit) -> list[str]:
        """Why the thresholds cannot be applied."""
        needs_protected = self.max_shortfall is not None or result.protected is not None
        if len(result.groups) < 2 or (needs_protected and result.protected_line is None):
            end = f" The history ends on {result.history['last'][:10]}." if result.history else ""
            return [f"Nothing was checked. {result.summary}{end}"]
        unknown = result.groups[result.groups["demand"].isna()]
        if self.max_gap is None:
            unknown = unknown[(unknown["group"] == result.protected) & (self.against == "demand")]
        if unknown.empty:
            return []
        first = unknown.iloc[(unknown["group"] != result.protected).argmin()]
        return [
            f"The demand for the {first['title']} items is unknown. --max-shortfall with --against catalogue "
            "compares with their share of the catalogue instead."
        ]

    def _breaches(self, result: Audit) -> list[str]:
        breaches, line = [], result.protected_line
        if self.max_shortfall is not None:
            if (shortfall := result.shortfall(self.against)) > self.max_shortfall:
                breaches.append(
                    f"The {line['title']} items get {shortfall:.3f} less exposure than their share of "
                    f"{self.against}, and {self.max_shortfall:g} is allowed."
                )
            if _floods(result) and line["demand_gap"] > self.max_shortfall:
                breaches.append(
                    f"The {line['title']} items flood the lists: the others get {1 - line['exposure']:.0%} "
                    f"of the places for {1 - line['demand']:.0%} of the demand."
                )
        if self.max_gap is not None and (gap := result.weighted_gap or 0.0) > self.max_gap:
            worst = result.groups.loc[result.groups["weighted_gap"].abs().idxmax()]
            worst = line if line is not None and abs(line["weighted_gap"]) >= 0.9 * gap else worst
            breaches.append(
                f"The weighted gap is {gap:.3f}, and {self.max_gap:g} is allowed. The {worst['title']} items "
                f"get {worst['weighted_exposure']:.0%} of the weighted exposure for {worst['demand']:.0%} of "
                "the demand."
            )
        return breaches


def _floods(result: Audit) -> bool:
    line = result.protected_line
    return line is not None and 1 - line["exposure"] < FLOODED * (1 - line["demand"])


def _fault(result: Audit, gate: Gate) -> str:
    line, word = result.protected_line, result.protected_word
    if _floods(result):
        return f"are flooded with {word} items"
    is_short = gate.max_shortfall is not None and result.shortfall(gate.against) > gate.max_shortfall
    if is_short or (line is not None and -line["weighted_gap"] > (gate.max_gap or math.inf)):
        # The estimate decides, but a reader should know when its interval reaches to no shortfall.
        is_sure = line[f"{gate.against}_gap_high" if is_short else "weighted_gap_high"] <= 0
        return f"{'' if is_sure else 'probably '}starve the {word} items"
    return "do not share their places among the groups as demand does"
