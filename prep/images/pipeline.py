"""The steps from an original file to stored bytes, ordered so that the costly ones see the fewest pixels.

header -> geometry -> decode, reduced -> bytes, in bands -> resample -> sRGB -> upright -> pad -> encode
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, reduce

import PIL
from PIL import features

from prep import kernel
from prep.images.colour import conversion_for, to_srgb
from prep.images.conventions import Conventions, Span, Traits
from prep.images.decode import open_source
from prep.images.decode.source import Band, Encoded, Notes, Source
from prep.images.encode import check_encodable, encode, jpeg_head
from prep.images.formats import identify
from prep.images.frame import Exclusive, Follower, Frame, orientation_of
from prep.images.geometry import Geometry, centre, geometry_of, set_upright, turned
from prep.images.levels import Meter, own_window
from prep.images.measures import halvings_for, measure
from prep.images.model import NEARLY_BLACK, PixelSettings, Prepared, Undecodable
from prep.images.resample import PILLOW_IS_SIMD, resample, resampler_name
from prep.images.samples import form_of, read_samples
from prep.images.transparency import visibility

_OVERSAMPLING = 2
"""A JPEG is decoded at no less than twice the stored size. At one times, fine detail aliases visibly."""
_OF_EXTRAS = ("pillow-heif", "av", "pydicom", "pylibjpeg-libjpeg", "pylibjpeg-openjpeg")
_BLACK = (0, 0, 0)
_UNCHOSEN = Conventions()


@cache
def imaging_build() -> str:
    """The libraries that decide the stored bytes, with their versions."""
    from importlib.metadata import PackageNotFoundError, version

    extras = []
    for name in _OF_EXTRAS:
        with suppress(PackageNotFoundError):
            extras.append(f"{name} {version(name)}")
    pillow = f"{'pillow-simd' if PILLOW_IS_SIMD else 'Pillow'} {PIL.__version__}"
    colour = (
        f"littlecms {features.version('littlecms2')}"
        if features.check_module("littlecms2")
        else "no littlecms"
    )
    jpeg, png, tiff = (f"{name} {version(name)}" for name in ("simplejpeg", "imagecodecs", "tifffile"))
    decoders = f"{'' if kernel.MISSING else 'our kernel, '}{jpeg}, {png} and {tiff}"
    return ", ".join(
        [pillow, f"resampling by {resampler_name()}", f"decoding by {decoders}", colour, *extras]
    )


def prepare(
    data: Encoded,
    settings: PixelSettings,
    conventions: Conventions = _UNCHOSEN,
    *,
    followers: Iterable[tuple[str, Follower, Encoded]] = (),
    exclusive: Exclusive = nullcontext,
) -> Prepared:
    """Make an image upright 8-bit sRGB of the asked size, and give its named `followers` the same geometry.

    `exclusive()` is entered while a huge file is decoded, so a lock shared by all workers keeps those to one
    at a time. Raises `Undecodable` if one of the files cannot be used. `MemoryError` says nothing about the
    file, and passes through.
    """
    notes: Notes = []
    source = open_source(data, notes, settings.max_pixels)
    source = source if settings.window else source.shown or source
    orientation = orientation_of(source, settings)
    geometry = geometry_of(turned(source.size, orientation), settings.size, settings.fit)
    check_encodable(geometry.canvas, settings.encode)
    frame = Frame(geometry, orientation, settings, conventions, exclusive)

    followed = {}
    for name, follow, content in followers:
        with _about(name, notes) as own_notes:
            followed[name] = follow(content, frame, own_notes)

    reduction = reduction_for(source, geometry)
    with frame.alone_if_huge(source, reduction):
        image, traits, measures = render(
            source, orientation, geometry, reduction, settings, conventions, notes
        )
        if traits.levels and traits.levels.is_arbitrary and conventions.loses(traits.levels):
            own = replace(settings, window="auto")
            image, _, measures = render(source, orientation, geometry, reduction, own, conventions, notes)
            notes.append("little of it would show in the dataset's window, so it has one of its own")
    warning = "; ".join(dict.fromkeys(notes)) or None
    traits = reduce(Traits.joined, (one.traits for one in followed.values()), traits)
    return Prepared(
        image,
        {name: one.stored for name, one in followed.items()},
        *geometry.canvas,
        *geometry.original,
        source.lossless,
        warning,
        traits,
        orientation,
        source.mode,
        measures,
        next((one.counts for one in followed.values() if one.counts), None),
    )


def has_levels(data: Encoded) -> bool:
    """Whether this is a deep image that `prepare` would measure. Only its header is read."""
    if isinstance(data, bytes) and identify(data) not in ("PNG", "TIFF", "PNM"):
        return False
    source = open_source(data, [], sys.maxsize)
    return source.scale_is_open and not source.shown


@contextmanager
def _about(name: str, notes: Notes) -> Iterator[Notes]:
    """Reasons and warnings end up in the image's row, so they must say which follower they concern."""
    own: Notes = []
    try:
        yield own
    except Undecodable as error:
        raise Undecodable(f"{name}: {error}") from error
    notes.extend(f"{name}: {note}" for note in own)


def reduction_for(source: Source, geometry: Geometry) -> int:
    reduction = 1
    while reduction < source.max_reduction and 2 * reduction * _OVERSAMPLING <= geometry.shrinkage:
        reduction *= 2
    return reduction


def render(
    source: Source,
    orientation: int,
    geometry: Geometry,
    reduction: int,
    settings: PixelSettings,
    conventions: Conventions,
    notes: Notes,
) -> tuple[bytes, Traits, bytes]:
    """A picture as it is stored, and its measures."""
    form = form_of(source)
    conversion = conversion_for(source, form, notes)
    is_plain = settings.encode == "jpg" and orientation == 1 and conversion is None
    if is_plain and (found := _from_jpeg_to_jpeg(source, geometry, reduction, settings.quality)):
        return found[0], Traits(), found[1]

    window, meter = _window(source, settings, conventions)
    pixels = _resampled(source, geometry.as_stored(orientation), reduction, window, meter)
    if meter and settings.window and meter.is_nearly_black(window):
        notes.append(NEARLY_BLACK)
    traits = Traits(
        levels=meter.levels() if meter and not settings.window else None,
        visibility=visibility(pixels, settings.background) if form == "RGBa" else "shows",
    )
    background = _BLACK if conventions.lays_on_black(traits) else settings.background
    pixels = set_upright(to_srgb(pixels, form, conversion, background, notes), orientation)
    padded = centre(pixels, geometry.canvas, (*background, 255), geometry.corner)
    return encode(padded, settings.encode, settings.quality), traits, measure(pixels)


def _from_jpeg_to_jpeg(
    source: Source, geometry: Geometry, reduction: int, quality: int
) -> tuple[bytes, bytes] | None:
    """The stored file and its measures, if a JPEG can be kept or shrunk without ever becoming RGB."""
    if source.verbatim and geometry.changes_nothing:
        judged_at = min(1 << halvings_for(source.size), source.max_reduction)
        if found := source.verbatim(judged_at):
            kept, grey = found
            return kept, measure(grey, lambda: next(open_source(kept, [], sys.maxsize).read(judged_at)))
    elif source.transcode and geometry.shrinkage > 1 and geometry.scaled == geometry.canvas:
        head = jpeg_head(geometry.scaled, quality)
        if found := source.transcode(reduction, geometry.box, geometry.scaled, head):
            return found[0], measure(found[1], lambda: _resampled(source, geometry, reduction))
    return None


def _resampled(
    source: Source, stored: Geometry, reduction: int, window: Span = (0, 255), meter: Meter | None = None
) -> Band:
    shrunk = (
        source.shrink(reduction, stored.box, stored.scaled)
        if source.shrink and stored.shrinkage > 1
        else None
    )
    if shrunk is not None:
        return shrunk
    left, top, right, bottom = (edge / reduction for edge in stored.box)
    bands = read_samples(source, reduction, window, meter)
    return resample(bands, -(-source.size[1] // reduction), (left, top, right, bottom), stored.scaled)


def _window(source: Source, settings: PixelSettings, conventions: Conventions) -> tuple[Span, Meter | None]:
    """The values that become black and white, and a meter if it is not known whether they suit the image."""
    if source.full_scale == 255:
        return (0, 255), None
    if settings.window == "auto":
        return own_window(source), None
    if settings.window:
        return settings.window, None if source.mode == "CMYK" else Meter(source)
    if source.scale_is_open:
        return conventions.window_for(source.full_scale) or (0, source.full_scale), Meter(source)
    return (0, source.full_scale), None
