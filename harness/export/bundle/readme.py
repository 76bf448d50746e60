"""What a bundle tells its reader."""

from collections import defaultdict
from collections.abc import Sequence

from harness.export.bundle.suites import Reruns
from harness.results.record import Record

README = """\
# Results made with harness

This bundle holds results, model files and suites. It holds no data. Install harness with the versions in
`versions.txt`, and run these commands in this folder.

## Rebuild the tables

This needs no data, and trains nothing. With `--format markdown` it prints `tables.md`.

```sh
harness leaderboard --out runs
```

## Rerun the trials

A named data set is downloaded. Put any other at its path below, with the user and item tables that lay beside
it. Data with another fingerprint is refused.

| Table | Data | Fingerprint | Suites |
|---|---|---|---|
{tables}

```sh
{commands}
```

The suites hold each row's exact settings, tuned ones too, so no search is repeated. Model files are Python
code that a rerun executes: read them first.
"""


def readme(reruns: Reruns, gaps: Sequence[str]) -> str:
    cells = (
        (each.title, ", ".join(each.data), each.fingerprint, ", ".join(each.suites) or "none")
        for each in reruns.tables
    )
    text = README.format(
        tables="\n".join(
            "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in cells
        ),
        commands="\n".join(f"harness run --suite {name} --out rerun" for name in reruns.suites),
    )
    return text + "\n## Limits of a rerun\n\n" * bool(gaps) + "".join(f"- {gap}\n" for gap in gaps)


def versions(records: Sequence[Record]) -> str:
    """Those that ran the trials, which need not be the installed ones. The latest to be used comes first."""
    used = defaultdict[str, dict[str, None]](dict)
    for record in sorted(records, key=lambda record: -record.finished_at):
        about = record.environment
        machine = {f"# {key}: ": about[key] for key in ("python", "system", "device") if key in about}
        packages = {f"{name}==": version for name, version in about.get("packages", {}).items()}
        for start, version in (machine | packages).items():
            used[start][version] = None
    return "".join(
        f"{start}{latest}" + f"  # earlier trials: {', '.join(earlier)}" * bool(earlier) + "\n"
        for start, (latest, *earlier) in used.items()
    )
