"""Objects in remote storage or on a web server."""

from collections.abc import Iterator

from prep.errors import PrepError
from prep.format import remote
from prep.sources.stores.store import HIDDEN, Entry, Tree, Visit, check_unchanged, is_hidden, printable


class Url(Tree):
    name = "url"

    def owns(self, root: str) -> bool:
        return remote.is_url(root)

    def exists(self, root: str) -> bool:
        return remote.exists(root)

    def files(self, root: str, visit: Visit, avoid: frozenset[str]) -> Iterator[Entry]:
        apart = tuple(f"{url}/" for url in avoid if url.startswith(f"{root}/"))
        try:
            for name, size, stamp in remote.find(root):
                url = f"{root}/{name}" if name else root
                if any(map(is_hidden, name.split("/"))):
                    visit.skipped[HIDDEN] += 1
                elif not url.startswith(apart):
                    yield Entry(printable(name), self.name, url, 0, size, stamp, stamp)
        except OSError as error:
            raise PrepError(f"Cannot list {root} ({error.strerror}); mend that and run again.") from error

    def read(self, entry: Entry, most: int | None) -> bytes:
        if most is not None:
            return remote.read_range(entry.file, 0, min(most, entry.size))
        data = remote.read_range(entry.file, 0, entry.size)
        check_unchanged(entry)
        return data
