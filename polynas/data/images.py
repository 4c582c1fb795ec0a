"""Decodes an image, however it was saved, to a square of 8-bit pixels."""

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from polynas.data.source import Pixels
from polynas.errors import InputError

MAX_PIXELS = 120_000_000
# HEIC needs a plug-in, but a message about it beats skipping a phone's photos in silence.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif", ".heic"),
)
# Leaves out the formats that Pillow reads by running another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError)


def read_image(file: str, channels: int, size: int) -> Pixels:
    with _open(file) as image:
        try:
            image.draft(None, (2 * size, 2 * size))  # JPEG can skip detail that we would discard
            upright = ImageOps.exif_transpose(image)
            return _square(_eight_bit(upright), channels, size)
        except _DECODING_ERRORS as error:
            raise _unreadable(file, error) from None


def fit_array(pixels: Pixels, channels: int, size: int) -> Pixels:
    if pixels.shape == (size, size, channels):
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    return _square(_eight_bit(image), channels, size)


def shorter_side(file: str) -> int:
    with _open(file) as image:
        return min(image.size)


def _open(file: str) -> Image.Image:
    too_large = InputError(f"{file} has more than {MAX_PIXELS:,} pixels. Shrink or remove it.")
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except _DECODING_ERRORS as error:
        raise _unreadable(file, error) from None
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise too_large
    return image


def _unreadable(file: str, error: Exception) -> InputError:
    is_unknown = isinstance(error, UnidentifiedImageError)
    cause = "not a known image format" if is_unknown else getattr(error, "strerror", None) or error
    return InputError(f"{file} cannot be read ({cause}). Convert, replace or remove it.")


def _eight_bit(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = np.asarray(image, dtype=np.float32)
        # Only the 16-bit modes say what their range is.
        ranges = {"F": (1, 255), "I": (255,)}.get(image.mode, ())
        white = next((top for top in ranges if values.max() <= top), 65535)
        return Image.fromarray(np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _square(image: Image.Image, channels: int, size: int) -> Pixels:
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (size, size):
        image = ImageOps.fit(image, (size, size), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(size, size, channels)
