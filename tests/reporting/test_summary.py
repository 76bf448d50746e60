import json
import re

from harness.reporting.leaderboard import read_boards
from harness.reporting.tables.standings import standings


def section(store, **filters):
    (board,) = read_boards(store, **filters)
    return standings(store, board)


def test_the_summary_names_the_leaders_their_ties_and_what_beats_popularity(store, add):
    add("ease"), add("ease", model="twin"), add("random")
    summary = section(store).summary
    assert "The most accurate is ease" in summary and "twin cannot be told from it" in summary
    assert "The fairest is ease" in summary and "There is no popularity row" in summary
    add("ease", model="popularity")
    assert "No row is shown to be more accurate than popularity." in section(store).summary


def test_a_clear_lead_is_stated(store, add):
    add("ease"), add("random", seeds=[0], model="popularity", base_model="popularity", deterministic=True)
    summary = (table := section(store)).summary
    assert [cells[1].is_best for _, cells in table.grids[0].lines] == [True, False]
    assert "its lead is significant" in summary
    assert "ease is significantly more accurate than popularity." in summary
    for name in "abc":
        add("ease", model=name)
    assert " 4 rows are significantly more accurate than popularity." in section(store).summary


def test_a_constant_model_is_no_rival_for_the_fairest(real, cli):
    table = section(real, protocol="rating")
    grid = table.grids[0]
    gaps = {label: cells[grid.headers.index("EO gap↓")] for label, cells in grid.lines}
    assert gaps["majority"].value == 0 and not gaps["majority"].mark and not gaps["majority"].is_best
    assert gaps["ep"].mark == gaps["ad"].mark == "≈" and re.search("The fairest is (ep|ad) ", table.summary)
    options = ("--protocol", "rating", "--against", "best", "--metric", "eo_gap", "--format", "json")
    tested = json.loads(cli("leaderboard", "--out", real.folder, *options))
    assert [{each["model"], each["against"]} for each in tested] == [{"ep", "ad"}]


def test_settings_stand_once_and_a_last_best_epoch_is_marked(store, add):
    add("gcn", selected_epoch=4), add("gcn", model="other", selected_epoch=2), add("ease")
    table = section(store)
    assert table.settings == ["Settings of gcn, other: epochs=4, eval_every=2."]
    assert table.grids[0].marks == {"gcn": "†"} and any(note.startswith("†") for note in table.notes)
