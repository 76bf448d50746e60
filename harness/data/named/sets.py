"""The data sets that can be asked for by name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.data.spec import ReadSettings

if TYPE_CHECKING:
    import pandas as pd

DEMO = "demo"


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str
    """A SHA-256 hash, or with 40 digits the file's blob id in git."""
    log_file: str | None = None
    """The log's file name once unpacked, if that is another."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


@dataclass(frozen=True)
class NamedSet:
    name: str
    downloads: dict[str, Download]
    """A ready-made split's files by part. A whole log has the key `""`."""
    megabytes: int
    licence: str
    rows: int | None = None
    """In the publisher's file, where a copy that is placed by hand has no other check."""
    defaults: ReadSettings = field(default_factory=ReadSettings)
    archive_folder: str = ""
    """The folder that a zip archive unpacks to."""
    snapshots: int = 15
    published_as: str | None = None
    side_tables: tuple[Download, ...] = ()
    """They are downloaded with the log, but a log that is placed by hand needs none."""
    finish: "Callable[[pd.DataFrame], pd.DataFrame] | None" = None
    """What is left to do to the events of the publisher's file."""
    copy_rows: int | None = None
    """Where any other log in its folder may stand in for it, the rows that such a copy should have."""


def _numbered_as_in_tgn(events: "pd.DataFrame") -> "pd.DataFrame":
    """Users from 1 and pages after them. Ids order simultaneous events, so the usual copies then agree."""
    users, pages = events["user"].astype(int) + 1, events["item"].astype(int) + 8228
    return events.assign(user=users.astype(str), item=pages.astype(str))


def _without_quantities(events: "pd.DataFrame") -> "pd.DataFrame":
    """They were read as ratings only to drop the returns."""
    return events.drop(columns="rating")


_FAIRDGE = "https://raw.githubusercontent.com/Abigale001/FairDGE/10d8a503c826a2f42aae2b28487f7af0670abbb3/data/MovieLens"
_MOVIETWEETINGS = "https://raw.githubusercontent.com/sidooms/MovieTweetings/4d8280a3f1ea83e3e23f13d1710d19f43564274f/snapshots/100K"
_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
_GROUPLENS_TERMS = (
    "GroupLens; research use with credit, no redistribution or commercial use without permission"
)

NAMED_SETS = {
    named.name: named
    for named in (
        NamedSet(
            "ml-100k",
            {
                "": Download(
                    f"{_GROUPLENS}/ml-100k.zip",
                    "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
                    "u.data",
                )
            },
            megabytes=5,
            licence=_GROUPLENS_TERMS,
            rows=100_000,
            archive_folder="ml-100k",
            published_as="ml-100k",
        ),
        NamedSet(
            "ml-1m",
            {
                "": Download(
                    f"{_GROUPLENS}/ml-1m.zip",
                    "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
                    "ratings.dat",
                )
            },
            megabytes=6,
            licence=_GROUPLENS_TERMS,
            rows=1_000_209,
            archive_folder="ml-1m",
        ),
        NamedSet(
            "movietweetings",
            {"": Download(f"{_MOVIETWEETINGS}/ratings.dat", "a1e4320ba1588cab40479fba59ec5d6b959b0a43")},
            megabytes=4,
            licence="MIT; cite Dooms, De Pessemier and Martens (2013)",
            rows=100_000,
            side_tables=(
                Download(f"{_MOVIETWEETINGS}/movies.dat", "abb922df810345702ee7193bd61d15693bd5692e"),
            ),
            copy_rows=100_000,
        ),
        NamedSet(
            "uci-messages",
            {
                "": Download(
                    "https://snap.stanford.edu/data/CollegeMsg.txt.gz",
                    "50ae2d98ed3bad9ddb18dbd495a89e5e10cfb8f7e86932827db29fc41b41f9fa",
                    "CollegeMsg.txt",
                )
            },
            megabytes=1,
            licence="none is stated; cite Panzarasa, Opsahl and Carley (2009) and SNAP",
            rows=59_835,
            defaults=ReadSettings(columns="user=0,item=1,time=2", time_format="s", vertices="shared"),
            copy_rows=59_835,
        ),
        NamedSet(
            "wikipedia",
            {
                "": Download(
                    "https://snap.stanford.edu/jodie/wikipedia.csv",
                    "a6b73e09c0d1e5b9db11e7e7aa416f2e87838a745273e0446a79952cf4cfae09",
                )
            },
            megabytes=560,
            licence="see the JODIE project's page; cite Kumar, Zhang and Leskovec (KDD 2019)",
            rows=157_474,
            defaults=ReadSettings(columns="user=user_id,item=item_id,time=timestamp", time_format="s"),
            finish=_numbered_as_in_tgn,
            copy_rows=157_474,
        ),
        NamedSet(
            "online-retail",
            {
                "": Download(
                    "https://archive.ics.uci.edu/static/public/352/online+retail.zip",
                    "f5385cbb54bbebf7196389109c6b0621faab0c304e3702548165e71c84aede8b",
                    "Online Retail.xlsx",
                )
            },
            megabytes=24,
            licence="CC BY 4.0; cite Chen, Sain and Guo (2012) and the UCI Machine Learning Repository",
            rows=541_909,
            defaults=ReadSettings(
                columns="user=CustomerID,item=StockCode,time=InvoiceDate,rating=Quantity",
                min_rating=1,
                ids="text",
                blanks="empty",
            ),
            finish=_without_quantities,
            copy_rows=397_924,
        ),
        NamedSet(
            "movielens",
            {
                "": Download(
                    f"{_GROUPLENS}/ml-10m.zip",
                    "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
                    "ratings.dat",
                )
            },
            megabytes=65,
            licence=_GROUPLENS_TERMS,
            rows=10_000_054,
            defaults=ReadSettings(start="2001-01-07", end="2003-01-07"),
            archive_folder="ml-10M100K",
            published_as="movielens",
        ),
        NamedSet(
            "amazon-books",
            {
                "": Download(
                    "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/ratings_Books.csv",
                    "87d923ddac2aacf40c1d0e0e056dbf4bf69c9c7d41852c6b434e781e759c0707",
                )
            },
            megabytes=900,
            licence="McAuley lab, UCSD; for research, cite the authors and do not redistribute",
            rows=22_507_155,
            defaults=ReadSettings(
                columns="user=0,item=1,rating=2,time=3", start="2006-08-09", end="2007-08-12", k_core=3
            ),
            snapshots=5,
            published_as="amazon-books",
        ),
        NamedSet(
            "goodreads",
            {
                "": Download(
                    "https://mcauleylab.ucsd.edu/public_datasets/gdrive/goodreads/byGenre/"
                    "goodreads_interactions_children.json.gz",
                    "d8ce59259e45262b3322bd87f5c2a13228cd8bb659332414a05660aed7cd7c71",
                    "goodreads_interactions_children.json",
                )
            },
            megabytes=511,
            licence="Wan and McAuley, RecSys 2018; academic use only, no redistribution",
            rows=10_059_349,
            defaults=ReadSettings(start="2013-01-01", end="2015-12-30", k_core=10, where="is_read:true"),
            published_as="goodreads",
        ),
        NamedSet(
            "fairdge-release",
            {
                "train": Download(
                    f"{_FAIRDGE}/user_item_train.relation", "7bb77db9d9979b574c0976094a47bca1d087360b"
                ),
                "test": Download(
                    f"{_FAIRDGE}/user_item_predict.relation", "dfc94802ba9cd6bd92b2f97a2ab787f273a412d8"
                ),
            },
            megabytes=10,
            licence=f"FairDGE's authors (Li et al., KDD 2024), from MovieLens by {_GROUPLENS_TERMS}",
            defaults=ReadSettings(columns="user=0,item=1,time=2", time_format="s"),
            published_as="movielens",
        ),
    )
}
