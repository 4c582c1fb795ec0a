"""Decodes a recording to a square log-mel spectrogram, which then is an image like any other."""

import functools
import itertools
import os
import sys

import numpy as np
from numpy.typing import NDArray

from polynas.config.datasets import DEFAULT_SAMPLE_RATE
from polynas.data.source import File, Pixels
from polynas.errors import InputError

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".mp2", ".aif", ".aiff", ".aifc"),
    *(".au", ".snd", ".caf", ".w64", ".rf64", ".wavex", ".voc", ".sph", ".nist", ".sf", ".ircam"),
    *(".avr", ".htk", ".svx", ".8svx", ".paf", ".pvf", ".sd2", ".sds", ".wve", ".xi", ".mpc2k"),
    *(".mat4", ".mat5"),
)
MAX_SECONDS = 600
MAX_FRAMES = 120_000_000

_WINDOW = 1024
_HOP = 125
_DECIBELS = 80  # below the clip's loudest point, which is 255
_BLOCK = 2**16
_UNKNOWN_LENGTH = 2**62  # or more, in the header of a FLAC that was written to a pipe


def read_audio(file: File, size: int, rate: int = DEFAULT_SAMPLE_RATE) -> Pixels:
    """Mel bands from low to high, by time. A clip under a second is centred in silence."""
    from scipy.signal import resample_poly  # late, since it takes a second

    wave, own_rate = read_mono(file)
    if len(wave) * rate > MAX_FRAMES * own_rate:
        raise _too_long(file, rate)
    wave = wave if rate == own_rate else np.asarray(resample_poly(wave, rate, own_rate))
    missing = max(rate - len(wave), 0) + _WINDOW - _HOP
    wave = np.pad(wave, (missing // 2, missing - missing // 2))
    frames = np.lib.stride_tricks.sliding_window_view(wave, _WINDOW)[::_HOP]
    # A longer clip is squeezed into the same columns, so that none of it is lost.
    edges = np.linspace(0, len(frames), size + 1).astype(int)
    columns = [
        _mean_power(frames[start : max(stop, start + 1)])
        for start, stop in itertools.pairwise(edges)
    ]
    power = _mel_filters(size, rate) @ np.stack(columns, axis=1)
    relative = np.maximum(power / max(power.max(), 1e-30), 10 ** (-_DECIBELS / 10))
    levels: Pixels = np.rint(255 * (1 + 10 * np.log10(relative) / _DECIBELS)).astype(np.uint8)
    return levels[..., None]


def read_mono(file: File) -> tuple[NDArray[np.float64], int]:
    """The samples, and their rate."""
    import soundfile

    class Sound(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            return False  # or it seeks after each read, which fails where the length is unknown

    if not isinstance(file, str):
        file.seek(0)
    # Only bytes can name every file on Linux, and only text on Windows.
    source = os.fsencode(file) if isinstance(file, str) and sys.platform != "win32" else file
    blocks: list[NDArray[np.float64]] = []
    try:
        with Sound(source) as sound:
            rate = sound.samplerate
            most = min(MAX_SECONDS * rate, MAX_FRAMES)
            is_too_long = most < sound.frames < _UNKNOWN_LENGTH
            while not is_too_long and len(block := sound.read(_BLOCK, always_2d=True)):
                blocks.append(block.mean(axis=1))
                is_too_long = _BLOCK * (len(blocks) - 1) + len(block) > most
    except (soundfile.LibsndfileError, TypeError) as error:
        cause = str(getattr(error, "error_string", error)).rstrip(".")
        raise InputError(f"{file} cannot be read ({cause}). Replace or remove it.") from None
    if is_too_long:
        raise _too_long(file, rate)
    if not blocks or not np.isfinite(wave := np.concatenate(blocks)).all():
        raise InputError(f"{file} holds no sound. Replace or remove it.")
    return wave, rate


def rate_needed(file: File, rate: int) -> int | None:
    """The file's own rate, if most of its sound is too high for `rate`."""
    wave, own_rate = read_mono(file)
    if own_rate <= rate:
        return None
    wave = wave[: 10 * own_rate]
    power = np.abs(np.fft.rfft(wave - wave.mean())) ** 2
    lost = power[np.fft.rfftfreq(len(wave), 1 / own_rate) > rate / 2].sum()
    return own_rate if lost > power.sum() / 2 else None


def _too_long(file: File, rate: int) -> InputError:
    seconds = min(MAX_SECONDS, MAX_FRAMES // rate)
    return InputError(f"{file} is longer than {seconds} s. Cut or remove it.")


def _mean_power(frames: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))) ** 2).mean(axis=0))


@functools.cache
def _mel_filters(bands: int, rate: int) -> NDArray[np.float64]:
    """Triangles evenly spaced on the HTK mel scale, from 0 Hz to half the sample rate."""
    mels = np.log1p(np.fft.rfftfreq(_WINDOW, 1 / rate) / 700)
    centres, spacing = np.linspace(0, mels[-1], bands + 2, retstep=True)
    return np.asarray(np.maximum(0, 1 - np.abs(mels - centres[1:-1, None]) / spacing))
