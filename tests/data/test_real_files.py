import pytest

from harness.data.loading import load_log
from harness.data.summary import describe_log

# Rows, distinct pairs, users and items, counted independently of the readers.
COUNTS = {
    "ml-100k": (100_000, 100_000, 943, 1_682),
    "ml-1m-recent": (200_042, 200_042, 1_783, 3_511),
    "amazon-grocery": (121_892, 121_892, 14_681, 8_687),
    "fairdge-movielens": (477_419, 477_419, 2_342, 5_579),
    "formats/amazon-2014.csv": (3_000, 3_000, 2_962, 63),
    "formats/amazon-2014-saved-by-excel.csv": (100, 100, 100, 20),
    "formats/amazon-2018.csv": (546, 546, 535, 22),
    "formats/amazon-2023.csv.gz": (2_535, 2_535, 253, 356),
    "formats/amazon-2018-reviews.json.gz": (5_269, 4_092, 991, 85),
    "formats/goodreads-reviews.json": (100, 100, 10, 99),
    "formats/recbole.inter": (3_000, 3_000, 314, 910),
}
PUBLISHED = {"ml-100k": "ml-100k", "fairdge-movielens": "movielens"}


@pytest.mark.parametrize("name", COUNTS)
def test_a_real_file_reads_with_its_known_counts(data_dir, name):
    if not (data_dir / name).exists():
        pytest.skip(f"needs {name} in HARNESS_DATA_DIR")
    log = load_log(data_dir / name)
    facts = describe_log(log)
    assert tuple(facts[key] for key in ("rows", "interactions", "users", "items")) == COUNTS[name]
    assert log.published_as == PUBLISHED.get(name)
    if log.has_times:
        assert "1997" < facts["first_time"] < facts["last_time"] < "2024"
    else:
        assert [facts["published"][key] for key in ("vertices", "interactions")] == [7_921, 477_419]
        assert facts["published"]["density"] == pytest.approx(0.0365, abs=5e-5)
