"""Images that may be no samples of their own."""

from collections import Counter
from collections.abc import Iterator

from prep.options.templates import literal
from prep.sources.containers.container import sample_stem
from prep.sources.layout import folder_of
from prep.sources.layout.guess import Guess
from prep.sources.questions import Answer, Question, layouts
from prep.wording import some


def nested_copy(guess: Guess) -> Iterator[Question]:
    """A folder whose files are there once more without it, by name and size."""
    tops, twins = guess.tops, {}
    for folder, top in tops.items():
        above, _, below = f"/{folder}/".partition(f"/{top}/")
        if top and (twin := f"{above}/{below}".strip("/")) in tops:
            twins[folder] = twin
    if not twins:
        return
    outer = set(twins.values())
    sizes = {image.path: image.size for image in guess.images if folder_of(image.path) in outer}
    files, copies = Counter[str](), Counter[str]()
    for image in guess.images:
        folder, _, name = image.path.rpartition("/")
        files[tops[folder]] += 1
        if folder in twins:
            copies[tops[folder]] += sizes.get(f"{twins[folder]}/{name}".lstrip("/")) == image.size
    for top in (top for top in copies if copies[top] > max(1, files[top] / 2)):
        inside = {folder for folder in tops if tops[folder] == top}
        yield Question(
            f"copy {top}",
            "files",
            f"The folder {top} seems to hold a second copy of the tree; leave it out with --layout.",
            guess.paths_in(inside),
            [Answer(layouts(guess.without(inside).templates), "To take the outer copy alone")],
            is_plain=True,
        )


def several_images_a_key(guess: Guess) -> Iterator[Question]:
    """`k.input.jpg` and `k.target.png` in a WebDataset shard are one sample."""
    in_shards = {folder for folder in guess.meanings if guess.listing.shard_of(folder) is not None}
    paths = guess.paths_in(in_shards)
    keys = Counter(map(sample_stem, paths))
    if shared := [path for path in paths if keys[sample_stem(path)] > 1] if len(keys) < len(paths) else []:
        ends = sorted({path.removeprefix(sample_stem(path)) for path in shared})
        answers = [
            Answer(layouts(one + literal(end) for one in guess.templates), f"If {end} is the image")
            for end in ends[:3]
        ]
        text = f"The samples of the shards have several images each ({some(ends)}); choose one with --layout."
        yield Question("several images a key", "files", text, shared, answers)
