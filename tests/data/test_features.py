import numpy as np
import pandas as pd
import pytest

from harness.data.features import encode_features, find_title
from harness.data.side_tables import SideTable


def table_of(columns, **fields):
    return SideTable("test", pd.DataFrame(columns, dtype=str), **fields)


@pytest.mark.parametrize(
    ("name", "cells", "use", "expected"),
    [
        ("job", ["b", "a", "c"], "category", [[1, 0], [0, 0], [0, 1]]),
        ("job", ["b", "", "c"], "category", [[1, 0], [0, 0], [0, 1]]),
        ("age", ["10", "", "30"], "number", [[-1], [0], [1]]),
        ("age", ["10", "NA", "30"], "number", [[-1], [0], [1]]),
        ("age", ["7", "7", "7"], "number", [[0], [0], [0]]),
        ("paid", ["1", "0", ""], "flag", [[1], [0], [0]]),
        ("Zip Code", ["007", "7", "8"], "category", [[0, 0], [1, 0], [0, 1]]),
        ("brandId", ["5", "7", "8"], "category", [[0, 0], [1, 0], [0, 1]]),
        ("countrycode", ["5", "7", "8"], "category", [[0, 0], [1, 0], [0, 1]]),
        ("encoded_0", ["0.5", "", "1.5"], "number", [[-1], [0], [1]]),
        ("zipf_rank", ["10", "", "30"], "number", [[-1], [0], [1]]),
        ("code_3", ["0.5", "", "1.5"], "number", [[-1], [0], [1]]),
        ("genres", ["b|a", "", "b"], "list", [[1, 1], [0, 0], [0, 1]]),
        ("genres", ['["b", "a"]', "[]", '["b"]'], "list", [[1, 1], [0, 0], [0, 1]]),
        ("class:token_seq", ["b a", "", "b"], "list", [[1, 1], [0, 0], [0, 1]]),
    ],
)
def test_a_column_is_encoded_by_its_name_and_content(name, cells, use, expected):
    features = encode_features(table_of({name: cells}))
    assert features.columns == {name: use}
    assert features.matrix.toarray().tolist() == expected


def test_a_table_without_features_gives_one_hot_ids():
    table = table_of(
        {"email": [f"reader {n}" for n in range(30)], "note": "", "Title": "A", "age": "3"}, unused=("age",)
    )
    features = encode_features(table, find_title(table), titles=False)
    assert all(use.startswith("left out") for use in features.columns.values())
    np.testing.assert_array_equal(features.matrix.toarray(), np.eye(30))


def test_titles_reach_their_rows_and_an_unknown_one_is_zero(monkeypatch):
    monkeypatch.setattr(
        "harness.data.features.embed_titles", lambda titles: np.array([[len(t)] for t in titles])
    )
    table = table_of({"movie_title": ["bb", "", "a", "bb"]})
    assert encode_features(table, find_title(table)).matrix.toarray().tolist() == [[2], [0], [1], [2]]
