"""Decodes an image, however it was saved, to a square of 8-bit pixels."""

import math
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from polynas.config.datasets import Fit, ValueRange
from polynas.data.depth import eight_bit, extent, usual_range
from polynas.data.source import File, Pixels
from polynas.errors import InputError

MAX_PIXELS = 120_000_000
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif", ".heic", ".heif", ".hif"),
)
PngImagePlugin.MAX_TEXT_CHUNK = 32 * 2**20  # a printer's colour profile is over Pillow's 1 MiB

# Leaves out the formats that Pillow reads by running another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "PPM", "AVIF", "TIFF")
_DECODING_ERRORS = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError),
    *(TypeError, LookupError, ArithmeticError, struct.error),
)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ROWS_AT_A_TIME = 256


def read_image(
    file: File, channels: int, size: int, value_range: ValueRange | None = None, fit: Fit = "whole"
) -> Pixels:
    """`value_range` is for files of more than 8 bits."""
    with _opened(file) as stream:
        # Pillow keeps the upper half of 16-bit colour, which is right only if that fills its range.
        image, turn = _decode(stream, file, size, exact=value_range not in (None, (0, 65535)))
        if not isinstance(image, Image.Image):
            image = _from_values(image, value_range)
        image = _opaque(image, "L" if channels == 1 else "RGB")
    return _square(image if turn is None else image.transpose(turn), size, fit)


def deep_extent(file: File) -> ValueRange | None:
    """Of the values of a file that has more than 8 bits."""
    with _opened(file) as stream:
        if not _is_tiff(stream) and not _is_deep(_identified(stream, file), exact=True):
            return None
        values, _ = _decode(stream, file, 1, exact=True)
    return None if isinstance(values, Image.Image) else extent(_colours_of(values))


def fit_array(pixels: Pixels, channels: int, size: int, fit: Fit) -> Pixels:
    if pixels.shape == (size, size, channels):
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    return _square(_opaque(image, "L" if channels == 1 else "RGB"), size, fit)


def width_and_height(file: File) -> tuple[int, int]:
    with _opened(file) as stream:
        if _is_tiff(stream):
            height, width, _ = _tiff_shape(stream, file)
            return width, height
        return _identified(stream, file).size


@contextmanager
def _opened(file: File) -> Iterator[IO[bytes]]:
    try:
        source: AbstractContextManager[IO[bytes]] = (
            open(file, "rb") if isinstance(file, str) else nullcontext(file)  # noqa: PTH123, SIM115
        )
        with source as stream:
            yield stream
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(file) from None
    except _DECODING_ERRORS as error:
        is_unknown = isinstance(error, UnidentifiedImageError)
        cause = "not a known image format" if is_unknown else getattr(error, "strerror", None)
        raise InputError(
            f"{file} cannot be read ({cause or error}). Convert, replace or remove it."
        ) from None


def _decode(
    stream: IO[bytes], file: File, size: int, *, exact: bool
) -> tuple[Image.Image | NDArray[Any], Image.Transpose | None]:
    """An image of 8 bits or else an array, and what turns it upright."""
    if _is_tiff(stream):
        return _decode_tiff(stream, file, exact=exact)
    image = _identified(stream, file)
    is_deep = _is_deep(image, exact=exact)
    image.draft(None, (2 * size, 2 * size))  # JPEG can skip detail that we would discard
    image.load()
    turn = None
    with suppress(*_DECODING_ERRORS):  # damaged metadata does the pixels no harm
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if is_deep and len(image.getbands()) > 1:
        import imagecodecs

        stream.seek(0)
        return imagecodecs.png_decode(stream.read()), turn
    return np.asarray(image) if is_deep else image, turn


def _decode_tiff(
    stream: IO[bytes], file: File, *, exact: bool
) -> tuple[Image.Image | NDArray[Any], Image.Transpose | None]:
    import tifffile

    _, _, bands = _tiff_shape(stream, file)
    with tifffile.TiffFile(stream, name="image", offset=0) as tiff:
        page = tiff.pages.first
        is_rgb16 = page.photometric == tifffile.PHOTOMETRIC.RGB and page.dtype == np.uint16
        is_for_pillow = page.bitspersample <= 8 or (is_rgb16 and not exact)
        if bands == 1 or is_for_pillow:
            with suppress(UnidentifiedImageError):
                (image := _identified(stream, file)).load()  # which also turns it upright
                if bands == 1 or len(image.getbands()) > 1:
                    return np.asarray(image) if _is_deep(image, exact=False) else image, None
        values = tiff.series[0].asarray()
        turn = _TURNS.get(page.tags.valueof("Orientation", 1))
        if bands > 1 and not tiff.series[0].axes.endswith("S"):
            values = np.moveaxis(values, 0, -1)
    return Image.fromarray(values) if values.dtype == np.uint8 else values, turn


def _is_tiff(stream: IO[bytes]) -> bool:
    stream.seek(0)
    return stream.read(4) in _TIFF_STARTS


def _tiff_shape(stream: IO[bytes], file: File) -> tuple[int, int, int]:
    """Height, width and bands. Pillow would take the first of many bands or pages in silence."""
    import tifffile

    with tifffile.TiffFile(stream, name="image", offset=0) as tiff:
        page, shape = tiff.pages.first, tiff.series[0].shape
    height, width = page.imagelength, page.imagewidth
    if height * width > MAX_PIXELS:
        raise _too_large(file)
    bands = math.prod(shape) // (height * width)
    is_picture = page.photometric != tifffile.PHOTOMETRIC.MINISBLACK or any(page.extrasamples)
    if bands not in (1, 3) and not (is_picture and bands == page.samplesperpixel <= 4):
        raise InputError(
            f"{file} has more bands or pages than an image ({'×'.join(map(str, shape))} values). "
            "Save one or three of its bands."
        )
    return height, width, bands


def _identified(stream: IO[bytes], file: File) -> Image.Image:
    formats = list(_FORMATS)
    stream.seek(4)
    if stream.read(4) == b"ftyp":
        import pi_heif

        pi_heif.register_heif_opener()
        formats.append("HEIF")
    image = Image.open(stream, formats=formats)
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(file)
    return image


def _is_deep(image: Image.Image, *, exact: bool) -> bool:
    """Before it is loaded."""
    if image.mode.startswith(("I", "F")):
        return True
    is_png = isinstance(image, PngImagePlugin.PngImageFile)
    return exact and is_png and ";16" in str(getattr(image, "tile", ""))


def _too_large(file: File) -> InputError:
    return InputError(f"{file} has more than {MAX_PIXELS:,} pixels. Shrink or remove it.")


def _colours_of(values: NDArray[Any]) -> NDArray[Any]:
    return values[..., :-1] if values.ndim == 3 and values.shape[2] in (2, 4) else values


def _from_values(values: NDArray[Any], value_range: ValueRange | None) -> Image.Image:
    colours = _colours_of(values)
    pixels = eight_bit(colours, value_range or usual_range(colours))
    if colours is not values:
        pixels = np.dstack([pixels, eight_bit(values[..., -1], usual_range(values[..., -1]))])
    return Image.fromarray(pixels)


def _opaque(image: Image.Image, mode: str) -> Image.Image:
    """With white behind it. In strips, since whole copies of a large image take gigabytes."""
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    flat = Image.new(mode, image.size)
    for top in range(0, image.height, _ROWS_AT_A_TIME):
        strip = image.crop((0, top, image.width, min(top + _ROWS_AT_A_TIME, image.height)))
        white = Image.new("RGBA", strip.size, "white")
        flat.paste(Image.alpha_composite(white, strip.convert("RGBA")).convert(mode), (0, top))
    return flat


def _square(image: Image.Image, size: int, fit: Fit) -> Pixels:
    if image.size != (size, size):
        scale = ImageOps.fit if fit == "crop" else Image.Image.resize
        image = scale(image, (size, size), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(size, size, -1)
