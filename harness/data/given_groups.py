"""Groups that the user supplies: in a file of their own, or in a column of a side table."""

import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.data.features import list_entries
from harness.data.grouping import NO_GROUP, Grouping, GroupNames, Side
from harness.data.labellers import TRENDS
from harness.data.log import Log
from harness.data.readers.cells import quote
from harness.data.readers.groups import read_groups
from harness.data.side_tables import side_table_of
from harness.data.spec import TABLE_ENCODING, ReadSettings, TableSettings
from harness.errors import InputError
from harness.messages import note
from harness.plugins.hashing import digest

UNLABELLED = "unlabelled"
"""The group of the items that have none. Users without one are left out of the comparison."""
FLAGS = ({"0", "1"}, {"0.0", "1.0"}, {"false", "true"}, {"no", "yes"})


@dataclass(frozen=True)
class GivenGroups:
    names: GroupNames
    codes: pd.Series
    """By id."""
    remark: str = ""

    def grouping(self, ids: np.ndarray) -> Grouping:
        groups, codes = self.names, self.codes.reindex(ids, fill_value=NO_GROUP).to_numpy(np.int64)
        if groups.side == "item" and (codes == NO_GROUP).any():
            if groups.find(UNLABELLED) is None:
                words = (*groups.words, UNLABELLED) if groups.words else ()
                groups = replace(groups, names=(*groups.names, UNLABELLED), words=words)
            codes = np.where(codes == NO_GROUP, groups.names.index(groups.find(UNLABELLED)), codes)
        return groups.with_members(codes)

    def protecting(self, name: str | None) -> "GivenGroups":
        return replace(self, names=self.names.protecting(name))

    @property
    def fingerprint(self) -> str:
        return digest([self.names.names, str(pd.util.hash_pandas_object(self.codes).sum())])


def load_groups(
    log: Log, side: Side, source: str, settings: TableSettings, favoured: str = ""
) -> GivenGroups:
    """From a file or a column. A member with several labels gets `favoured` if it has it, else its rarest."""
    ids, path = pd.Index(log.events[side].unique()), Path(source).expanduser()
    if path.is_file():
        reading = ReadSettings.parse({"encoding": settings.table_encoding}, "the groups")
        groups = read_groups(path, side, reading, TABLE_ENCODING)
        if not ids.isin(groups).any():
            raise InputError(
                f"{path} names none of the log's {side}s: the log has ids such as {quote(ids[0])}, and the "
                f"file {quote(list(groups)[:3])}. Ids are compared as text."
            )
        lacking, others = ids.difference(groups), pd.Index(groups).difference(ids)
        if len(lacking) and len(others):
            note(
                f"{path} gives no group to {len(lacking):,} of the log's {side}s, such as "
                f"{quote(lacking[0])}, and has {len(others):,} others, such as {quote(others[0])}."
            )
        return from_labels(side, pd.Series(groups))

    table = side_table_of(log, side, settings, source)
    if (column := table.find_column(source) if table else None) is None or table is None:
        columns = f"{table.name} has {quote(list(table.cells))}" if table else f"there is no {side} table"
        raise InputError(f"{side}_groups={source} is neither a file nor a column: {columns}.")
    table.require_some_of(ids, side)
    cells = table.cells[column]
    entries = list_entries(cells, column)
    if entries.empty:
        raise InputError(f"The column {quote(column)} of {table.name} is empty.")
    if set(entries.str.lower()) in FLAGS:
        is_set = entries.str.lower().isin([max(pair) for pair in FLAGS])
        entries = pd.Series(np.where(is_set, column, f"not {column}"), entries.index)
    rarity = entries.map(entries.value_counts()).mask(entries.str.casefold() == favoured.casefold(), 0)
    ordered = entries.iloc[np.lexsort((entries.to_numpy(str), rarity))]
    chosen = ordered[~ordered.index.duplicated()]
    found = from_labels(side, chosen.set_axis(cells.index[chosen.index]))
    if len(chosen) < len(entries):
        first = "the protected one or else " if found.names.find(favoured) else ""
        found = replace(found, remark=f"One with several {column} counts under {first}the rarest.")
    return found.protecting(column) if column in found.names.names else found


def from_labels(side: Side, labels: pd.Series) -> GivenGroups:
    """`labels` is indexed by id. Of two groups, the smaller is protected."""
    spellings = {_folded(name): name for name in sorted(labels.unique(), reverse=True)}
    folded = labels.map(_folded)
    if side == "item" and set(spellings) <= {_folded(name) for name in TRENDS.names}:
        groups = TRENDS
    else:
        smaller = spellings[folded.value_counts().sort_index().idxmin()] if len(spellings) <= 2 else None
        groups = GroupNames(side=side, names=tuple(sorted(spellings.values())), protected=smaller)
    codes = pd.Index([_folded(name) for name in groups.names]).get_indexer(folded)
    return GivenGroups(groups, pd.Series(codes, labels.index))


def _folded(label: str) -> str:
    """Letter case, letter width and a full stop at the end make no other group."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
