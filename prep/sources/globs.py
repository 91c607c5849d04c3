"""`--include` and `--exclude`.

A glob matches a whole path, its last components, or a folder on the way to it. `*` also matches `/`.
"""

import fnmatch
import re
from collections.abc import Sequence


class Globs:
    """Several globs, which remember whether each has matched anything."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._patterns = {glob: _compile(glob) for glob in globs}
        self.unmatched = list(self._patterns)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def match(self, path: str) -> bool:
        if not self._patterns:
            return False
        matching = [glob for glob, pattern in self._patterns.items() if pattern.match(path)]
        self.unmatched = [glob for glob in self.unmatched if glob not in matching]
        return bool(matching)


def _compile(glob: str) -> re.Pattern[str]:
    bare = glob.removeprefix("./").strip("/").replace("**/", "*")
    forms = ("{}", "*/{}", "{}/*", "*/{}/*")
    return re.compile("|".join(fnmatch.translate(form.format(bare)) for form in forms))
