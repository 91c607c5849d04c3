"""`--include` and `--exclude`.

A glob matches a whole path, its last components, or a folder on the way to it. `*` also matches `/`.
It may also be a path as the shell completes it, which leads into a source from the working directory.
"""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from prep.errors import PrepError
from prep.format import remote
from prep.sources.stores.store import is_hidden, printable
from prep.wording import some

Places = Mapping[str, Sequence[str]]
"""For each glob, the paths in the sources that it leads to as a path of the shell; usually none."""

_ROW = re.compile(r"#\d{6,}$")  # of a container, which is like a folder on the way to it


class Globs:
    """Several globs, which remember whether each has matched anything.

    `roots` gives the source whose paths begin with each prefix. A `proven` glob has matched in an earlier
    run: it may match nothing now, and keeps its places, wherever this run is started.
    """

    def __init__(self, globs: Sequence[str], roots: Mapping[str, str], proven: Places) -> None:
        self.places = {glob: sorted(set(proven.get(glob, _places(glob, roots)))) for glob in globs}
        self._patterns = {glob: self._compile(glob, sets=True) for glob in globs}
        self.unmatched = [glob for glob in self.places if glob not in proven]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def match(self, path: str) -> bool:
        if not self._patterns:
            return False
        plain = _plain(path)
        forms = {plain, _ROW.sub("", plain)} if "#" in plain else [plain]
        matching = [glob for glob, pattern in self._patterns.items() if any(map(pattern.match, forms))]
        if matching and self.unmatched:
            self.unmatched = [glob for glob in self.unmatched if glob not in matching]
        return bool(matching)

    def settle(self, paths: Iterable[str]) -> None:
        """Where some of these paths have a glob's very brackets, they are no set of characters."""
        if bracketed := [glob for glob in self._patterns if "[" in glob]:
            candidates = [_plain(path) for path in paths if "[" in path]
            for glob in bracketed:
                literal = self._compile(glob, sets=False)
                self._patterns[glob] = (
                    literal if any(map(literal.match, candidates)) else self._compile(glob, sets=True)
                )

    def names_no_image(self, glob: str) -> bool:
        """Whether it is plainly about what is never listed: hidden files, or a folder that holds no file."""
        places = self.places[glob]
        if places and os.path.isdir(glob) and not os.listdir(glob):
            return True
        below_source = places[0] if places else "" if os.path.isabs(glob) else _plain(glob)
        return any(is_hidden(name) for name in below_source.split("/") if name not in (".", ".."))

    def _compile(self, glob: str, *, sets: bool) -> re.Pattern[str]:
        bare = _plain(glob).removeprefix("./").strip("/")
        forms = [form.format(bare) for form in ("{}", "*/{}", "{}/*", "*/{}/*")]
        forms += [form.format(place) for place in self.places[glob] for form in ("{}", "{}/*")]
        forms = [form.replace("**/", "*") for form in forms]
        forms = [form.replace("[", "[[]") for form in forms] + (forms if sets else [])
        return re.compile("|".join(map(fnmatch.translate, dict.fromkeys(forms))))


class Selection(NamedTuple):
    include: Globs
    exclude: Globs

    def admits(self, path: str) -> bool:
        return (not self.include or self.include.match(path)) and not self.exclude.match(path)

    def left_out(self, paths: Callable[[], Iterable[str]]) -> dict[str, str]:
        """The reason for each of these images that the globs filter."""
        for globs in self:
            globs.settle(paths())
        missed = [path for path in paths() if not self.include.match(path)] if self.include else []
        matched = filter(self.exclude.match, paths()) if self.exclude else []
        reasons = dict.fromkeys(missed, "not matched by --include")
        return reasons | dict.fromkeys(matched, "matched by --exclude")

    def check_matched(self, example: str) -> None:
        include, exclude = self
        missed = [f"--include '{glob}'" for glob in include.unmatched]
        missed += [f"--exclude '{glob}'" for glob in exclude.unmatched if not exclude.names_no_image(glob)]
        if missed:
            raise PrepError(
                f"No file matches {some(missed, 10)}; mend or drop that. A glob matches a path below SRC, "
                f"such as {example}, or a folder on the way."
            )


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", printable(path)).replace("\\", "/")


def _places(glob: str, roots: Mapping[str, str]) -> Iterable[str]:
    for path in _spellings(glob.replace("\\", "/")):
        for prefix, root in roots.items():
            for top in _spellings(root):
                if f"{path}/".startswith(f"{top}/") and (place := prefix + path[len(top) + 1 :]):
                    yield place.rstrip("/")


def _spellings(path: str) -> set[str]:
    """A path as typed, and with the links on the way to it followed."""
    if remote.is_url(path):
        return {_plain(remote.absolute(path))}
    whole = os.path.abspath(os.path.expanduser(path))
    folder, name = os.path.split(whole)
    return set(map(_plain, (whole, os.path.realpath(whole), os.path.join(os.path.realpath(folder), name))))
