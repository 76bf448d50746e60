"""The data sets that can be asked for by name."""

from dataclasses import dataclass, field

from harness.data.spec import ReadSettings

DEMO = "demo"


@dataclass(frozen=True)
class NamedSet:
    name: str
    url: str
    sha256: str
    megabytes: int
    licence: str
    log_file: str
    """The log's file name, once unpacked."""
    rows: int
    """In the publisher's file."""
    defaults: ReadSettings = field(default_factory=ReadSettings)
    archive_folder: str | None = None
    """The folder that a zip archive unpacks to."""
    only_if: str | None = None
    """A column that must not be false."""
    snapshots: int = 15
    published_as: str | None = None

    @property
    def download_name(self) -> str:
        return self.url.rpartition("/")[2]


_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
_GROUPLENS_TERMS = (
    "GroupLens; research use with credit, no redistribution or commercial use without permission"
)

NAMED_SETS = {
    named.name: named
    for named in (
        NamedSet(
            "ml-100k",
            f"{_GROUPLENS}/ml-100k.zip",
            "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
            megabytes=5,
            licence=_GROUPLENS_TERMS,
            log_file="u.data",
            rows=100_000,
            archive_folder="ml-100k",
            published_as="ml-100k",
        ),
        NamedSet(
            "ml-1m",
            f"{_GROUPLENS}/ml-1m.zip",
            "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
            megabytes=6,
            licence=_GROUPLENS_TERMS,
            log_file="ratings.dat",
            rows=1_000_209,
            archive_folder="ml-1m",
        ),
        NamedSet(
            "movielens",
            f"{_GROUPLENS}/ml-10m.zip",
            "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
            megabytes=65,
            licence=_GROUPLENS_TERMS,
            log_file="ratings.dat",
            rows=10_000_054,
            defaults=ReadSettings(start="2001-01-07", end="2003-01-07"),
            archive_folder="ml-10M100K",
            published_as="movielens",
        ),
        NamedSet(
            "amazon-books",
            "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/ratings_Books.csv",
            "87d923ddac2aacf40c1d0e0e056dbf4bf69c9c7d41852c6b434e781e759c0707",
            megabytes=900,
            licence="McAuley lab, UCSD; for research, cite the authors and do not redistribute",
            log_file="ratings_Books.csv",
            rows=22_507_155,
            defaults=ReadSettings(
                columns="user=0,item=1,rating=2,time=3", start="2006-08-09", end="2007-08-12", k_core=3
            ),
            snapshots=5,
            published_as="amazon-books",
        ),
        NamedSet(
            "goodreads",
            "https://mcauleylab.ucsd.edu/public_datasets/gdrive/goodreads/byGenre/"
            "goodreads_interactions_children.json.gz",
            "d8ce59259e45262b3322bd87f5c2a13228cd8bb659332414a05660aed7cd7c71",
            megabytes=511,
            licence="Wan and McAuley, RecSys 2018; academic use only, no redistribution",
            log_file="goodreads_interactions_children.json",
            rows=10_059_349,
            defaults=ReadSettings(start="2013-01-01", end="2015-12-30", k_core=10),
            only_if="is_read",
            published_as="goodreads",
        ),
    )
}
