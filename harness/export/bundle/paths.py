"""Keep the author's folders out of a bundle."""

import re
from pathlib import PurePath
from typing import Any

from harness.plugins.hashing import digest

_ABSOLUTE = re.compile(r"""^(?:/[^/\n]+){2,}/?\Z|(?<![\w./:)\]}%])(?:/[^\s/'"]+){2,}""")


def without_folders(value: Any) -> Any:
    """Of JSON. A hash stands for each absolute folder, so that settings which differed still do."""
    if isinstance(value, dict):
        return {key: without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_folders(each) for each in value]
    return _ABSOLUTE.sub(_shortened, value) if isinstance(value, str) else value


def _shortened(match: re.Match[str]) -> str:
    path = PurePath(match[0])
    return f"{digest(str(path.parent))[:6]}/{path.name}"
