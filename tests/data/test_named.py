import gzip
import hashlib
import io
import json
import re
import threading
import zipfile
from dataclasses import replace
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import openpyxl
import pytest

from harness.data.loading import load_log
from harness.data.named.downloads import fetch
from harness.data.named.sets import NAMED_SETS, Download
from harness.data.readers import events
from harness.data.spec import ReadSettings
from harness.errors import InputError

ALL = ReadSettings(k_core=1)
# A second before the MovieLens window, its first and last seconds, and a second after it.
RATINGS = "".join(
    f"1::{n}::4::{time}\n" for n, time in enumerate([978825599, 978825600, 1041983999, 1041984000])
)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


ARCHIVE = zipped({"ml-10M100K/ratings.dat": RATINGS, "ml-10M100K/movies.dat": "1::A (2000)::Drama\n"})


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "data"


@pytest.fixture
def server(monkeypatch):
    """Serves `movielens` on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            body = server.files.get(self.path)
            self.send_header("Content-Length", str(len(body or ARCHIVE)))
            self.end_headers()
            self.wfile.write(body or server.body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, ARCHIVE
        server.files = {}
        server.address = f"http://127.0.0.1:{server.server_port}"
        download = Download(
            f"{server.address}/ml-10m.zip", hashlib.sha256(ARCHIVE).hexdigest(), "ratings.dat"
        )
        local = replace(NAMED_SETS["movielens"], downloads={"": download})
        monkeypatch.setitem(NAMED_SETS, "movielens", local)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HARNESS_OFFLINE")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def place(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def test_a_set_is_downloaded_once_with_its_size_licence_and_progress(server, data, capsys):
    log = load_log("movielens")
    output = capsys.readouterr()
    assert output.out == ""
    assert all(word in output.err for word in ("65 MB", "Licence: GroupLens", "100%"))
    assert "Table 2 2,342 and 5,579. The data set fairdge-release" in output.err
    assert log.events["item"].tolist() == ["1", "2"]
    assert log.dropped == {"before the date window": 1, "after the date window": 1}
    assert (log.name, log.published_as, log.snapshots) == ("movielens", "movielens", 15)
    assert (log.folder / "movies.dat").exists()
    assert files_in(data) == ["ml-10m.zip"]
    assert load_log("movielens").fingerprint == log.fingerprint
    assert server.requests == 1


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, ARCHIVE[::-1], "did not have the hash"),
        (200, ARCHIVE[:50], "download failed"),
        (404, ARCHIVE, "404"),
    ],
    ids=["corrupt", "cut short", "gone"],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, status, body, message):
    server.status, server.body = status, body
    with pytest.raises(InputError, match=f"(?s){message}.*put it in .*ml-10m.zip"):
        fetch("movielens")
    assert files_in(tmp_path) == []


def test_a_download_goes_to_the_cache_when_the_data_folder_cannot_be_written(server, data, tmp_path):
    data.write_text("A file blocks the folder even for root, whom permissions do not stop.")
    assert fetch("movielens")[""].read_text() == RATINGS
    assert (tmp_path / "cache" / "movielens" / "ml-10m.zip").exists()


def test_offline_nothing_is_requested_and_the_message_says_what_to_do(server, data, monkeypatch):
    monkeypatch.setenv("HARNESS_OFFLINE", "1")
    with pytest.raises(InputError) as error:
        load_log("movielens")
    for part in ("ml-10m.zip", str(data / "movielens"), "ratings.dat", "demo"):
        assert part in str(error.value)
    assert server.requests == 0


@pytest.mark.parametrize(
    "name",
    ["movielens/ml-10m.zip", "ml-10m.zip", "movielens/ratings.dat", "movielens/ml-10M100K/ratings.dat"],
)
def test_a_file_placed_by_hand_works_and_its_folder_is_left_alone(data, name, capsys):
    place(data / name, ARCHIVE if name.endswith(".zip") else RATINGS)
    assert len(load_log("movielens").events) == 2
    assert len(files_in(data)) == 1
    assert "has 4 rows, but the publisher's movielens has 10,000,054" in capsys.readouterr().err


def test_an_archive_without_a_folder_works(data):
    place(data / "ml-10m.zip", zipped({"ratings.dat": RATINGS}))
    assert fetch("movielens")[""].read_text() == RATINGS


@pytest.mark.parametrize("content", [ARCHIVE[:60], zipped({"other.txt": ""})], ids=["cut short", "other"])
def test_a_wrong_archive_is_refused(data, tmp_path, content):
    place(data / "movielens" / "ml-10m.zip", content)
    with pytest.raises(InputError, match=r"ml-10m\.zip (could not|does not)"):
        load_log("movielens")
    assert files_in(tmp_path / "cache") == []


def test_the_filtered_log_is_cached_until_the_file_or_a_filter_changes(data, tmp_path, monkeypatch):
    opened, open_table = [], events.open_table
    monkeypatch.setattr(events, "open_table", lambda *args: opened.append(args) or open_table(*args))
    place(data / "movielens" / "ratings.dat", RATINGS)
    first, second = load_log("movielens"), load_log("movielens", ALL)
    assert len(opened) == 1
    assert second.events.equals(first.events) and second.dropped == first.dropped

    next((tmp_path / "cache").rglob("*.parquet")).write_text("damaged")
    assert load_log("movielens").events.equals(first.events)
    wider = load_log("movielens", ReadSettings(start="2000-01-01"))
    assert (len(wider.events), wider.published_as) == (3, None)
    place(data / "movielens" / "ratings.dat", RATINGS + "2::1::4::978825600\n")
    assert len(load_log("movielens").events) == 3


def test_layout_flags_meant_for_another_file_leave_a_named_set_alone(data):
    place(data / "ml-100k" / "u.data", "1\t2\t5\t881250949\n")
    log = load_log("ml-100k", ReadSettings(columns="user=1,item=0", sep=";"))
    assert log.events.to_numpy().tolist() == [["1", "2", 881250949 * 10**9, 5]]


def test_a_set_that_was_published_whole_is_not_the_published_one_once_filtered(data):
    place(data / "ml-100k" / "u.data", "".join(f"{n // 2}\t{n % 2}\t5\t881250949\n" for n in range(5)))
    assert load_log("ml-100k").published_as == "ml-100k"
    assert load_log("ml-100k", ReadSettings(k_core=2)).published_as is None


def test_amazon_books_takes_its_window_and_core_and_refuses_the_other_layout(data):
    grid = [(f"AXXXXXXXXXXXX{user}", f"B00000000{item}") for user in range(3) for item in range(3)]
    path = data / "amazon-books" / "ratings_Books.csv"
    extra = "AXXXXXXXXXXXX9,B000000001,5.0,1186876800\nAXXXXXXXXXXXX1,B000000009,5.0,1186963200\n"
    place(path, "".join(f"{user},{item},5.0,1155081600\n" for user, item in grid) + extra)
    log = load_log("amazon-books")
    assert log.dropped == {"after the date window": 1, "outside the 3-core": 1}
    assert (len(log.events), log.snapshots, log.published_as) == (9, 5, "amazon-books")
    place(path, "".join(f"{item},{user},5.0,1155081600\n" for user, item in grid))
    with pytest.raises(InputError, match="swapped"):
        load_log("amazon-books")


def test_goodreads_keeps_the_books_that_were_read_at_the_time_they_were_added(data):
    late = "Thu Dec 31 00:00:00 -0800 2020"
    records = [
        {"user_id": "u", "book_id": book, "is_read": read, "rating": 0, "date_added": added, "read_at": late}
        for book, read, added in [
            ("1", True, "Mon Dec 31 16:00:00 -0800 2012"),
            ("2", True, "Mon Dec 31 15:59:59 -0800 2012"),
            ("3", False, "Wed Jan 01 12:00:00 -0800 2014"),
            ("4", True, ""),
        ]
    ]
    content = gzip.compress("\n".join(map(json.dumps, records)).encode())
    place(data / "goodreads" / "goodreads_interactions_children.json.gz", content)
    log = load_log("goodreads", ALL)
    assert log.events["item"].tolist() == ["1"]
    assert log.dropped == {"missing time": 1, "is_read is not true": 1, "before the date window": 1}


# With the ids that `git hash-object` gives.
RELEASE = {
    "train": ("0,2,100\n0,3,200\n1,2,300\n", "1abd27465bfea52546bf80921c62ad6e2ab37d71"),
    "test": ("1,3,400\n", "fa5f4234dad5b072a235c809c6621d444d5165f1"),
}


@pytest.fixture
def release(server, monkeypatch):
    named, downloads = NAMED_SETS["fairdge-release"], {}
    for part, (text, blob_id) in RELEASE.items():
        name = named.downloads[part].name
        server.files[f"/{name}"], downloads[part] = (
            text.encode(),
            Download(f"{server.address}/{name}", blob_id),
        )
    monkeypatch.setitem(NAMED_SETS, named.name, replace(named, downloads=downloads))


def test_fairdges_release_is_a_ready_made_split_with_times(release, server, data):
    log = load_log("fairdge-release")
    assert log.events.assign(time=log.events["time"] // 10**9).to_numpy().tolist() == [
        ["0", "2", 100, "train"],
        ["0", "3", 200, "train"],
        ["1", "2", 300, "train"],
        ["1", "3", 400, "test"],
    ]
    assert log.published_as == "movielens"
    assert files_in(data) == ["user_item_predict.relation", "user_item_train.relation"]
    assert (load_log("fairdge-release").fingerprint, server.requests) == (log.fingerprint, 2)


def test_a_release_with_another_blob_id_is_refused_whether_fetched_or_placed(release, server, data):
    server.files["/user_item_predict.relation"] = b"1,3,401\n"
    with pytest.raises(InputError, match=f"did not have the hash {RELEASE['test'][1]}"):
        load_log("fairdge-release")
    assert files_in(data) == ["user_item_train.relation"]
    place(data / "fairdge-release" / "user_item_predict.relation", "1,3,401\n")
    with pytest.raises(InputError, match="is not the published file"):
        load_log("fairdge-release")


def test_a_failed_handshake_is_named_with_the_place_for_the_file(server, data, monkeypatch):
    download = Download(f"{server.address.replace('http', 'https')}/ml-100k.zip", "0" * 64, "u.data")
    monkeypatch.setitem(NAMED_SETS, "ml-100k", replace(NAMED_SETS["ml-100k"], downloads={"": download}))
    with pytest.raises(InputError, match=r"failed \(\[SSL") as error:
        fetch("ml-100k")
    assert str(data / "ml-100k") in str(error.value) and "--dataset ml-100k" not in str(error.value)


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


RETAIL = [
    [
        "InvoiceNo",
        "StockCode",
        "Description",
        "Quantity",
        "InvoiceDate",
        "UnitPrice",
        "CustomerID",
        "Country",
    ],
    [1, "85123A", "A lamp", 6, datetime(2010, 12, 1, 8, 26), 2.5, 17850, "United Kingdom"],
    [1, 71053, "A cup", 2, datetime(2010, 12, 1, 8, 26), 3.0, 17850, "United Kingdom"],
    [2, 22139, None, 56, datetime(2010, 12, 1, 11, 52), 0, None, "United Kingdom"],
    ["C3", 71053, "A cup", -1, datetime(2010, 12, 1, 12, 0), 3.0, 14527, "France"],
]
JODIE = """user_id,item_id,timestamp,state_label,comma_separated_list_of_features
0,0,0.0,0,0.1,-0.2
1,1,36.0,0,0.3,0.4
"""


@pytest.mark.parametrize(
    ("name", "file", "content", "copy"),
    [
        (
            "uci-messages",
            "CollegeMsg.txt.gz",
            lambda: gzip.compress(b"1 2 1082040961\n2 3 1082155839\n"),
            "1,2,1082040961\n2,3,1082155839",
        ),
        ("wikipedia", "wikipedia.csv", lambda: JODIE, "1,8228,0\n2,8229,36"),
        (
            "online-retail",
            "online+retail.zip",
            lambda: zipped({"Online Retail.xlsx": workbook(RETAIL)}),
            "17850,85123A,1291191960\n17850,71053,1291191960",
        ),
    ],
    ids=["uci-messages", "wikipedia", "online-retail"],
)
def test_the_publishers_layout_and_a_plain_copy_give_one_log(data, capsys, name, file, content, copy):
    with pytest.raises(InputError, match=f"(?s)put it in .*{re.escape(file)}"):
        load_log(name)
    place(data / name / "copy.csv", f"user,item,time\n{copy}\n")
    copied = load_log(name)
    assert "should have" in capsys.readouterr().err and len(copied.events) == 2
    place(data / name / file, content())
    published = load_log(name)
    assert published.files != copied.files and published.fingerprint == copied.fingerprint
    assert published.shared_vertices == (name == "uci-messages")


def test_a_side_table_is_downloaded_with_its_log(server, monkeypatch):
    server.files = {
        "/ratings.dat": b"1::0104257::8::1364690142\n",
        "/movies.dat": b"0104257::A (1992)::Drama\n",
    }
    log, table = (
        Download(server.address + name, hashlib.sha256(content).hexdigest())
        for name, content in server.files.items()
    )
    local = replace(NAMED_SETS["movietweetings"], downloads={"": log}, side_tables=(table,))
    monkeypatch.setitem(NAMED_SETS, "movietweetings", local)
    assert files_in(load_log("movietweetings").folder) == ["movies.dat", "ratings.dat"]
    assert load_log("movietweetings").events["item"].tolist() == ["0104257"] and server.requests == 2
