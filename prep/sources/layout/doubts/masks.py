"""Images that may be masks, and the templates that would pair them with the others."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, as_mask
from prep.errors import PrepError
from prep.options.templates import SPLIT, Template, for_split, literal
from prep.sources.layout import folder_of
from prep.sources.layout.guess import A_LABEL, A_SPLIT, Guess
from prep.sources.layout.partners import find_partners
from prep.sources.layout.reading import Layout
from prep.sources.questions import Answer, Question, layouts
from prep.sources.stores.packed import paths_of
from prep.sources.stores.store import Entry
from prep.splits import ANY_SPELLING, split_in

MASKS = "masks"

_A_GROUP = "{group}"
_SURE_WORDS = ("(?i:annot|ground.?truth|trimap)", "(?:^|[^A-Za-z])(?:gt|GT)(?:[^a-z]|$)")
_WORDS = (
    *_SURE_WORDS,
    *(f"(?i:{word})" for word in ("instance", "manual", "mask", "matte", "panoptic", "se(?:gment|mantic)")),
    "(?i:labels?)(?:[^a-z]|$)",
    "(?:^|[^A-Za-z])(?:[Ss]eg|SEG|ann)(?:[^a-z]|$)",
)
_ONLY_THAT = re.compile(r"(?i)annot\w*|gt|ground.?truths?|labels|segmentations?|trimaps")
_JPEG = r"(?i)\.jpe?g$"
_INSTANCES = "SegmentationObject"  # beside SegmentationClass, which is the usual choice
_FEWEST_TWINS, _TRIED, _MOST_OFFERS = 3, 5, 4


def unread_masks(guess: Guess) -> Iterator[Question]:
    is_named = _named_like_masks(guess.paths)
    is_suspect = is_named if is_named.any() or guess.has_masks else _twins(guess.paths)
    if not is_suspect.any() or is_suspect.all():
        return
    masks, images = (list(compress(guess.images, side)) for side in (is_suspect, ~is_suspect))
    shapes = _shapes(guess.of(images))
    found = _mask_templates(shapes, images, masks)
    names = {name for mask in masks for name in folder_of(mask.path).split("/")}
    if not (found or any(map(_ONLY_THAT.fullmatch, names))):
        return
    grouping = ["--group-by", "group"] if any(_A_GROUP in shape for shape in shapes) else []
    answers = [
        Answer([*layouts(shapes), "--masks", one, *grouping], f"If {path} is a mask") for one, path in found
    ]
    if found and not guess.has_masks:
        options = [*layouts(shapes), "--pair", f"target={found[0][0]}", *grouping]
        answers.append(Answer(options, f"If {found[0][1]} is a second image, such as a clean copy"))
    if grouping and found:
        options = [word.replace(_A_GROUP, A_LABEL) for word in answers[0].options[:-2]]
        answers.append(Answer(options, "If the folders of the images are classes, and no groups"))
    if guess.has_masks or not found:
        answers.append(Answer([*layouts(shapes), *grouping], "To leave them out"))
    if not guess.has_masks:
        answers.append(Answer(layouts(guess.templates), "If they are no masks"))
    text = (
        "Some images look like masks, and would be samples or go unused; pair them with --layout and --masks."
    )
    is_plain = len(found) == 1 and not (guess.has_masks or grouping)
    yield Question(MASKS, "files", text, [mask.path for mask in masks], answers, is_plain)


def _named_like_masks(paths: pa.ChunkedArray) -> Mask:
    """By a word that not all paths have. The folder of a JPEG needs a sure one, as `mask/` may be a class."""
    found = np.zeros(len(paths), np.bool_)
    if not pc.any(pc.match_substring_regex(paths, "|".join(_WORDS))).as_py():
        return found
    is_jpeg = as_mask(pc.match_substring_regex(paths, _JPEG))
    names = pc.replace_substring_regex(paths, "(?s).*/", "")
    for word in _WORDS:
        if not (in_path := as_mask(pc.match_substring_regex(paths, word))).all():
            found |= in_path if word in _SURE_WORDS else in_path & ~is_jpeg
        if not (in_name := as_mask(pc.match_substring_regex(names, word))).all():
            found |= in_name
    return found & ~as_mask(pc.match_substring(paths, _INSTANCES))


def _twins(paths: pa.ChunkedArray) -> Mask:
    """`a.png` beside `a.jpg`, if that is the rule."""
    is_png = as_mask(pc.ends_with(paths, ".png"))
    if not _FEWEST_TWINS <= is_png.sum() <= len(paths) - _FEWEST_TWINS:
        return np.zeros_like(is_png)
    stems = pc.replace_substring_regex(paths, r"\.\w+$", "")
    twins = is_png & as_mask(pc.is_in(stems, stems.filter(~is_png)))
    return np.asarray(twins & (twins.sum() > 0.4 * len(paths)))


def _shapes(guess: Guess) -> list[str]:
    """One template for all the images if it keeps their splits, and else one for each split."""
    by_split = defaultdict(list)
    for image in guess.images:
        by_split[guess.meanings[folder_of(image.path)].given_split].append(image.path)
    layout = Layout.of([whole := for_split(None, shape_of([image.path for image in guess.images]))])
    firsts = ((split, layout.match(paths[0])) for split, paths in by_split.items())
    if all(match and split in (None, match.meaning.given_split) for split, match in firsts):
        return [whole]
    shapes = {split: shape_of(paths) for split, paths in by_split.items()}
    return [for_split(None if A_SPLIT in shape else split, shape) for split, shape in shapes.items()]


def shape_of(paths: Sequence[str]) -> str:
    """One template for the paths of the commonest depth, which captures all that tells them apart."""
    depth = Counter(path.count("/") for path in paths).most_common(1)[0][0]
    trees = [path.split("/") for path in paths if path.count("/") == depth]
    steps, names = list[str](), [tree[-1] for tree in trees]
    for level in range(depth):
        own = {tree[level] for tree in trees}
        around = {re.sub(ANY_SPELLING, "\0", name, count=1) for name in own}
        if len(around) == 1 and all(map(split_in, own)) and not any(A_SPLIT in step for step in steps):
            steps.append(literal(around.pop()).replace("\0", A_SPLIT))
            if steps[-1] == A_SPLIT and all(tree[level] in tree[-1] for tree in trees):
                names = [tree[-1].replace(tree[level], "\0", 1) for tree in trees]
        elif len(own) == 1:
            steps.append(literal(own.pop()))
        else:
            steps.append(f"{{dir{level + 1}}}" if _A_GROUP in steps else _A_GROUP)
    stems, suffixes = zip(*map(posixpath.splitext, names), strict=True)
    start = re.sub(r"[^-_. ]*$", "", posixpath.commonprefix([stem[:-1] for stem in stems]))
    end = re.sub(
        r"^[^-_. ]*", "", posixpath.commonprefix([stem[len(start) + 1 :][::-1] for stem in stems])[::-1]
    )
    name = f"{literal(start)}{{id}}{literal(end)}{literal(suffixes[0]) if len(set(suffixes)) == 1 else '.*'}"
    return "/".join([*steps, name.replace("\0", A_SPLIT)])


def _mask_templates(
    shapes: Sequence[str], images: Sequence[Entry], masks: Sequence[Entry]
) -> list[tuple[str, str]]:
    """Those that pair many images with a mask each, and one such mask. A few images suggest them."""
    layout, suggested = Layout.of(shapes), dict[str, str]()
    for match in filter(None, layout.matches(paths_of(images[:: max(1, len(images) // _TRIED)]))):
        own = re.compile(_whole(match.captures["id"]))
        for mask in (mask for mask in masks if match.captures["id"] in mask.path):
            if own.search(posixpath.basename(mask.path)) and len(suggested) < _TRIED * _MOST_OFFERS:
                suggested.setdefault(_with_captures(mask.path, match.captures), mask.path)
    pairs = Counter[str]()
    for text in suggested:
        with suppress(PrepError):
            found = find_partners(layout, images, [(Template.of_files(text, "--masks"), masks)], "--masks")
            given = found.numbers[found.numbers >= 0]
            pairs[text] = len(given) * (len(np.unique(given)) == len(given))
    least = max(1, min(len(images), len(masks)) / (2 * _MOST_OFFERS), max(pairs.values(), default=0) * 0.6)
    return [(text, suggested[text]) for text, count in pairs.most_common(_MOST_OFFERS) if count >= least]


def _with_captures(path: str, captures: Mapping[str, str]) -> str:
    """The template that these captures fill to give this path."""
    longest_first = sorted(captures, key=lambda name: -len(captures[name]))
    anywhere = {
        name: re.escape(captures[name]) if name == SPLIT else _whole(captures[name]) for name in captures
    }
    pattern = "|".join([*(f"(?P<{name}>{anywhere[name]})" for name in longest_first), "[{}*]"])
    return re.sub(
        pattern, lambda found: f"{{{found.lastgroup}}}" if found.lastgroup else literal(found[0]), path
    )


def _whole(text: str) -> str:
    """A pattern that does not find `1` in `12`, nor `a` in `mask`."""
    before, after = (r"\d" if end.isdigit() else r"[^\W\d_]" for end in (text[0], text[-1]))
    return f"(?<!{before}){re.escape(text)}(?!{after})"
