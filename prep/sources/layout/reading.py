"""Read paths by templates. The first that matches a path says what it means."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from prep.errors import PrepError
from prep.options.splits import SplitNames
from prep.options.templates import LABEL, SPLIT, Template
from prep.patterns import first_captures
from prep.sources.layout import Meaning, folder_of
from prep.splits import ANY_SPELLING


class Match(NamedTuple):
    template: Template
    meaning: Meaning
    captures: dict[str, str]


class Layout:
    def __init__(self, templates: Sequence[Template], names: SplitNames | None = None) -> None:
        self.templates, self._names = templates, names or SplitNames()
        own = (f"(?i:{re.escape(name)})" for name in sorted(self._names.splits, key=len, reverse=True))
        self.patterns = {SPLIT: "|".join([*own, ANY_SPELLING])}
        """What each capture may be, where that is not just any name."""
        self._compiled = [template.compiled(self.patterns) for template in templates]
        self.patterns |= {p.name: p.regex for t in templates for p in t.pieces if p.name and p.regex}

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Layout":
        return cls(list(map(Template.of_layout, texts)))

    def for_source(self, split: str | None) -> "Layout":
        """A source that is one split as a whole tries the templates for that split, and then the general."""
        if split is None:
            return self
        general = [template for template in self.templates if template.split is None]
        return Layout([*(one for one in self.templates if one.split == split), *general], self._names)

    def match(self, path: str) -> Match | None:
        for template, pattern in zip(self.templates, self._compiled, strict=True):
            if found := pattern.fullmatch(path):
                captures = found.groupdict("")
                folder = "".join([captures.pop(name) for name in pattern.groupindex if name[0] == "_"])
                split = self._split(captures[SPLIT], path) if SPLIT in captures else template.split
                return Match(template, Meaning(split, captures.get(LABEL) or None, folder[:-1]), captures)
        return None

    def of_folder(self, folder: str) -> Meaning | None:
        """What any name means there."""
        return found.meaning if (found := self.match(f"{folder}/*".lstrip("/"))) else None

    def matches(self, paths: Iterable[str]) -> Iterator[Match | None]:
        """Where names play no part, each run of paths in one folder is matched once."""
        by_folder = all(template.takes_any_name for template in self.templates)
        last, found = None, None
        for path in paths:
            if (key := folder_of(path) if by_folder else path) != last:
                last, found = key, self.match(path)
            yield found

    def _split(self, text: str, path: str) -> str:
        if not (split := self._names.split(text)):
            raise PrepError(
                f"--layout finds the split '{text}' in {path}; say which that is, as with --split-names "
                f"{text}=test."
            )
        return split


def check_quick(templates: Iterable[Template], listed: Iterable[str], flag: str) -> None:
    """Nothing interrupts a regular expression in this process, so a user's own is first tried in another."""
    templates = [template for template in templates if template.has_regex]
    paths = list(listed) if templates else []
    for template in templates:
        tried = len(first_captures(rf"(?s)\A(?:{template.compiled().pattern})\Z", paths))
        if tried < len(paths):
            raise PrepError(
                f"{flag} '{template.text}' backtracks too much to finish on {paths[tried]}; rewrite it "
                "so that no text can match in many ways, as it can when one repeat holds another."
            )
