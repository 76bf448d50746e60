"""Who gets the places in the lists, against who is in the catalogue and who is in demand."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from harness.data.grouping import Grouping


def group_exposure(shown: pd.DataFrame, demand: pd.DataFrame, groups: Grouping) -> pd.DataFrame:
    """One line a group. `shown` and `demand` have a `user` and a `group` for each place, in the
    order of its list, or event.

    Shares are means over users, who are also the independent draws of the intervals.
    """
    codes, users = pd.factorize(pd.concat([shown["user"].astype(str), demand["user"].astype(str)]))
    showing, demanding = np.split(codes, [len(shown)])
    discounts = 1 / np.log2(2 + pd.Series(showing).groupby(showing).cumcount().to_numpy())
    lines = []
    for name in groups.usable:
        is_member = (shown["group"] == name).to_numpy()
        exposure, exposure_errors = _share(showing, is_member, len(users))
        weighted, weighted_errors = _share(showing, is_member, len(users), discounts)
        wanted, demand_errors = _share(demanding, (demand["group"] == name).to_numpy(), len(users))
        catalogue = groups.sizes[name] / len(groups.codes)
        line: dict[str, Any] = {"group": name, "title": groups.title(name), "items": groups.sizes[name]}
        line["catalogue"] = catalogue
        for key, value, errors, draws in (
            ("demand", wanted, demand_errors, demanding),
            ("exposure", exposure, exposure_errors, showing),
            ("catalogue_gap", exposure - catalogue, exposure_errors, showing),
            ("demand_gap", exposure - wanted, exposure_errors - demand_errors, codes),
            ("weighted_exposure", weighted, weighted_errors, showing),
            ("weighted_gap", weighted - wanted, weighted_errors - demand_errors, codes),
        ):
            margin, lowest = _margin(errors, len(np.unique(draws))), -1 if key.endswith("gap") else 0
            low, high = np.clip([value - margin, value + margin], lowest, 1).tolist()
            line |= {key: value, f"{key}_low": low, f"{key}_high": high}
        lines.append(line)
    return pd.DataFrame(lines)


def as_forecast(lines: pd.DataFrame, margins: pd.Series) -> pd.DataFrame:
    """With intervals that allow for a wrong forecast too. Demand is unknown where its margin is NaN."""
    lines, by_line = lines.copy(), lines["group"].map(margins).to_numpy()
    lines["demand"] = lines["demand"].mask(np.isnan(by_line))
    # The past errors hold those of sampling, unless they were few and happened to be small.
    lines["demand_low"] = np.minimum(lines["demand_low"], lines["demand"] - by_line).clip(lower=0)
    lines["demand_high"] = np.maximum(lines["demand_high"], lines["demand"] + by_line).clip(upper=1)
    for gap, exposure in (("demand_gap", "exposure"), ("weighted_gap", "weighted_exposure")):
        lines[gap] = lines[exposure] - lines["demand"]
        lines[f"{gap}_low"] = lines[f"{exposure}_low"] - lines["demand_high"]
        lines[f"{gap}_high"] = lines[f"{exposure}_high"] - lines["demand_low"]
    return lines


def worst_served(
    shown: pd.Series, events: pd.Series, items: pd.Index, due: float, count: int
) -> pd.DataFrame:
    """The items that are furthest below their part of the places that are `due` to all of them."""
    places, wanted = (ids.astype(str).value_counts().reindex(items, fill_value=0) for ids in (shown, events))
    table = pd.DataFrame(
        {"recent_events": wanted, "places": places, "places_by_demand": wanted / wanted.sum() * due}
    )
    table["shortfall"] = table["places_by_demand"] - table["places"]
    return table[table["shortfall"] > 0].nlargest(count, "shortfall").rename_axis("item").reset_index()


def _share(
    users: np.ndarray, is_member: np.ndarray, n_users: int, weights: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """The mean of the users' shares, and each user's part in its error."""
    weights = np.ones(len(users)) if weights is None else weights
    totals = np.bincount(users, weights, n_users)
    if not (count := np.count_nonzero(totals)):
        return np.nan, np.zeros(n_users)
    shares = np.bincount(users, is_member * weights, n_users) / totals.clip(1)
    mean = shares.sum() / count
    return float(mean), np.where(totals > 0, shares - mean, 0) / count


def _margin(errors: np.ndarray, users: int) -> float:
    if users < 2:
        return 1.0
    return float(stdtrit(users - 1, 0.975) * np.sqrt((errors**2).sum() * users / (users - 1)))
