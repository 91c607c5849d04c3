"""The file that belongs to each image, by a template that is filled from the image's captures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from prep.errors import PrepError
from prep.options.templates import Template
from prep.sources.layout.reading import Layout
from prep.sources.stores.store import Entry


@dataclass(frozen=True)
class Partners:
    of_image: dict[str, Entry]
    """By the image's path."""
    spare: list[Entry]
    """The files that fit a template, but are neither an image that has a partner nor the partner of one."""
    idle: list[Template]
    """The templates that gave no image its partner."""


def find_partners(
    layout: Layout, images: Sequence[str], offers: Iterable[tuple[Template, Sequence[Entry]]], flag: str
) -> Partners:
    """Each template comes with the files that it may name. The first that names one for an image wins."""
    indexes = [(template, _index(template, files, layout.patterns)) for template, files in offers]
    of_image: dict[str, Entry] = {}
    used, owners = set[Template](), dict[str, tuple[str | None, str]]()
    for path, match in zip(images, layout.matches(images), strict=True):
        for template, index in indexes:
            if not match or not all(name in match.captures for name in template.captures):
                continue
            files = [file for file in index.get(template.filled(match.captures), ()) if file.path != path]
            if len(files) > 1:
                raise PrepError(
                    f"{flag} '{template.text}' gives {path} both {files[0].path} and {files[1].path}; make "
                    "it more exact, or leave one out with --exclude."
                )
            if files:
                split, owner = owners.setdefault(files[0].path, (match.meaning.given_split, path))
                if split != match.meaning.given_split:
                    raise PrepError(
                        f"{flag} '{template.text}' gives {files[0].path} to both {owner} and {path}, which "
                        "are "
                        "in different splits; put {split} in it, or give the other split a --layout without "
                        "those captures."
                    )
                of_image[path] = files[0]
                used.add(template)
                break
    claimed = {file.path for file in of_image.values()}
    of_image = {path: file for path, file in of_image.items() if path not in claimed}
    taken = {*of_image, *(file.path for file in of_image.values())}
    fitting = {file.path: file for _, index in indexes for files in index.values() for file in files}
    spare = [file for path, file in fitting.items() if path not in taken]
    return Partners(of_image, spare, [template for template, _ in indexes if template not in used])


def _index(template: Template, files: Sequence[Entry], patterns: Mapping[str, str]) -> dict[str, list[Entry]]:
    """The files that fit, by the template as their own captures fill it. So wildcards need no search."""
    pattern, index = template.compiled(patterns), dict[str, list[Entry]]()
    for file in files:
        if found := pattern.fullmatch(file.path):
            index.setdefault(template.filled(found.groupdict("")), []).append(file)
    return index
