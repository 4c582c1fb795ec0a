"""Decodes a recording to a square log-mel spectrogram, which then is an image like any other."""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from polynas.data.source import Pixels
from polynas.errors import InputError

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff")
MAX_SECONDS = 600

_RATE = 16_000
_WINDOW = 1024
_HOP = 125
_DECIBELS = 80  # below the clip's loudest point, which is 255


def read_audio(file: str, size: int) -> Pixels:
    """Mel bands from low to high, by time. A clip under a second is centred in silence."""
    wave = _read_mono(file)
    missing = max(_RATE - len(wave), 0) + _WINDOW - _HOP
    wave = np.pad(wave, (missing // 2, missing - missing // 2))
    frames = np.lib.stride_tricks.sliding_window_view(wave, _WINDOW)[::_HOP]
    # A longer clip is squeezed into the same columns, so that none of it is lost.
    edges = np.linspace(0, len(frames), size + 1).astype(int)
    columns = [
        _mean_power(frames[start : max(stop, start + 1)])
        for start, stop in itertools.pairwise(edges)
    ]
    power = _mel_filters(size) @ np.stack(columns, axis=1)
    relative = np.maximum(power / max(power.max(), 1e-30), 10 ** (-_DECIBELS / 10))
    levels: Pixels = np.rint(255 * (1 + 10 * np.log10(relative) / _DECIBELS)).astype(np.uint8)
    return levels[..., None]


def _read_mono(file: str) -> NDArray[np.float64]:
    # Imported late: work on images needs neither, and scipy.signal takes a second.
    import soundfile
    from scipy.signal import resample_poly

    try:
        with soundfile.SoundFile(file) as sound:
            rate = sound.samplerate
            if sound.frames > MAX_SECONDS * rate:
                raise InputError(f"{file} is longer than {MAX_SECONDS} s. Cut or remove it.")
            wave: NDArray[np.float64] = sound.read(always_2d=True).mean(axis=1)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise InputError(f"{file} cannot be read ({cause}). Replace or remove it.") from None
    if len(wave) == 0 or not np.isfinite(wave).all():
        raise InputError(f"{file} holds no sound. Replace or remove it.")
    return wave if rate == _RATE else np.asarray(resample_poly(wave, _RATE, rate))


def _mean_power(frames: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))) ** 2).mean(axis=0))


@functools.cache
def _mel_filters(bands: int) -> NDArray[np.float64]:
    """Triangles evenly spaced on the HTK mel scale, from 0 Hz to half the sample rate."""
    mels = np.log1p(np.fft.rfftfreq(_WINDOW, 1 / _RATE) / 700)
    centres, spacing = np.linspace(0, mels[-1], bands + 2, retstep=True)
    return np.asarray(np.maximum(0, 1 - np.abs(mels - centres[1:-1, None]) / spacing))
