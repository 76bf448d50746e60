"""Load a trial's outside classes afresh, and note the files that they go on to read."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from harness.methods.method import MODEL, PART, RERANKER, Method
from harness.plugins.reads import Reads, SideFiles, watching_reads
from harness.plugins.sources import Source


@dataclass
class LoadedClasses:
    sources: dict[str, Source] = field(default_factory=dict)
    covered: set[str] = field(default_factory=set)
    """The files that the key already depends on."""
    watcher: tuple[str, Reads] | None = None

    @property
    def side_files(self) -> SideFiles:
        if self.watcher is None:
            return {}
        role, reads = self.watcher
        hashes = {
            name: each
            for name, each in reads.hashes.items()
            if os.path.normpath(reads.folder / name) not in self.covered
        }
        return {role: hashes} if hashes else {}

    def bind(self, method: Method) -> Method:
        """The method with the classes as they were just loaded."""
        sources = method.sources | self.sources
        uses = tuple(source for role, source in sources.items() if role.startswith(PART))
        return replace(method, source=sources[MODEL], reranker=sources.get(RERANKER), uses=uses)


@contextmanager
def load_classes(sources: Mapping[str, Source]) -> Iterator[LoadedClasses]:
    classes = LoadedClasses()
    with ExitStack() as stack:
        for role, source in sources.items():
            kind, folder = stack.enter_context(source.load())
            classes.sources[role] = source.bound_to(kind)
            if folder and source.snapshot:
                classes.covered |= {os.path.normpath(folder / name) for name in source.snapshot.files}
                classes.watcher = classes.watcher or (role, stack.enter_context(watching_reads(folder)))
                classes.watcher[1].assume(folder / name for name in source.snapshot.strings)
        yield classes
