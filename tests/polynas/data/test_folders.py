import unicodedata
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image, ImageOps

from polynas import InputError
from polynas.data import images
from polynas.data.audio import read_audio
from tests.helpers import image_folder, load_data, pixels_and_names, save_image, write

RED, GREY, WHITE = (200, 30, 30), (128, 128, 128), (255, 255, 255)


def plain(mode, colour, size=(12, 12)):
    return Image.new(mode, size, colour)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("a.JPG", plain("RGB", RED), RED),
        ("a.webp", plain("RGB", RED, (40, 13)), RED),
        ("a.bmp", plain("RGB", RED, (3, 5)), RED),
        ("grey.png", plain("L", 128), GREY),
        ("grey-alpha.png", plain("LA", (128, 255)), GREY),
        ("one-bit.png", plain("1", 1), WHITE),
        ("opaque.png", plain("RGBA", (*RED, 255)), RED),
        ("clear.png", plain("RGBA", (0, 0, 0, 0)), WHITE),
        ("cmyk.jpeg", plain("RGB", RED).convert("CMYK"), RED),
        ("16-bit.png", plain("I;16", 128 * 257), GREY),
        ("16-bit.TIFF", plain("I;16", 128 * 257), GREY),
        ("32-bit.tif", plain("I", 128), GREY),
        ("float.tif", plain("F", 0.5), GREY),
        ("palette.gif", plain("RGB", RED).quantize(), RED),
        ("palette.png", plain("RGB", RED).quantize(), RED),
    ],
)
def test_an_image_has_its_colours_however_it_was_saved(name, image, expected):
    save_image(name, image)
    pixels = images.read_image(name, 3, 8)
    assert pixels.shape == (8, 8, 3)
    assert np.abs(pixels.astype(int) - expected).max() <= 3


def test_exif_rotation_is_applied():
    left_is_white = Image.fromarray(np.repeat([[255] * 8 + [0] * 8], 16, axis=0).astype(np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 6  # turn a quarter clockwise to view
    save_image("a.jpg", left_is_white, exif=exif)
    pixels = images.read_image("a.jpg", 1, 16)
    assert pixels[:6].min() > 240
    assert pixels[10:].max() < 15


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_pillow_turns_it(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save_image("a.png", Image.fromarray(np.arange(16, dtype=np.uint8).reshape(4, 4)), exif=exif)
    with Image.open("a.png") as image:
        assert (images.read_image("a.png", 1, 4)[..., 0] == ImageOps.exif_transpose(image)).all()


def test_sound_in_the_second_channel_alone_is_heard():
    wave = np.sin(np.arange(8000) / 3) / 2
    soundfile.write("mono.wav", wave, 16_000, "FLOAT")
    soundfile.write("right.wav", np.c_[0 * wave, wave], 16_000, "FLOAT")
    assert (read_audio("right.wav", 32) == read_audio("mono.wav", 32)).all()


def test_an_image_past_the_limit_is_refused():
    save_image("huge.png", plain("1", 0, (20_000, 10_000)))
    with pytest.raises(InputError, match=r"huge.png has more than 120,000,000 pixels"):
        images.read_image("huge.png", 3, 8)


def test_clutter_is_ignored_and_names_are_kept():
    root = image_folder("archive/photos", classes=["crème brûlée", "hot dog"])
    for junk in (".DS_Store", "hot dog/._0.png", "__MACOSX/hot dog/0.png", "hot dog/Thumbs.db"):
        write(root / junk, "not an image")
    save_image(root / "hot dog" / "more" / "deep.PNG")
    (root / "hot dog" / "loop").symlink_to(root.resolve() / "hot dog")
    dataset = load_data("archive")
    assert dataset.classes == ("crème brûlée", "hot dog")
    assert dataset.decoded.labels.tolist() == [0, 0, 0, 1, 1, 1, 1]


@pytest.mark.parametrize("val", ["val", "valid", "Validation"])
def test_split_folders_are_honoured_and_labels_agree_across_them(val):
    image_folder("data/train", ["bee", "café", "zebra"], count=4)
    image_folder(f"data/{val}", [unicodedata.normalize("NFD", "café"), "zebra"], count=2)
    image_folder("data/test", ["zebra"], count=1)
    dataset = load_data("data")
    assert dataset.classes == ("bee", "café", "zebra")
    assert len(dataset.splits.train) == 12
    assert pixels_and_names(dataset, dataset.splits.val)[1] == ["café"] * 2 + ["zebra"] * 2
    assert pixels_and_names(dataset, dataset.splits.test)[1] == ["zebra"]


def test_a_lone_val_folder_is_kept_for_testing_and_an_unlabelled_test_folder_ignored():
    image_folder("data/train", count=10)
    image_folder("data/val", count=3)
    save_image("data/test/images/1.png")
    assert list(map(len, load_data("data").splits)) == [18, 2, 6]


@pytest.mark.parametrize(
    ("train", "test"), [("training_set", "test_set"), ("seg_train/seg_train", "seg_test/seg_test")]
)
def test_split_folders_as_kaggle_names_them(train, test):
    image_folder(f"data/{train}")
    image_folder(f"data/{test}", ["Cat", "DOG"], count=1)
    write("data/runs/earlier/study.db", "")
    dataset = load_data("data")
    assert dataset.classes == ("cat", "dog")
    assert list(map(len, dataset.splits)) == [4, 2, 2]


def test_a_split_with_other_classes_altogether_is_refused():
    image_folder("data/train")
    image_folder("data/val", ["0", "1"])
    with pytest.raises(InputError, match=r"no class in .*val is named like"):
        load_data("data")


def test_a_class_may_be_called_train():
    image_folder("nested/train", ["steam", "diesel"])
    assert load_data(image_folder("nested", ["bus"])).classes == ("bus", "train")
    assert load_data(image_folder("data", ["bus", "train"])).classes == ("bus", "train")


@pytest.mark.parametrize(("side", "expected"), [(20, 40), (300, 64)])
def test_the_default_size_follows_the_images_up_to_a_limit(side, expected):
    dataset = load_data(image_folder("data", size=(side, 2 * side)))
    assert dataset.decoded.shape == (expected, expected, 3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: write("data/dog/bad.jpg", "text"), r"dog/bad.jpg cannot be read"),
        (
            lambda: Path("data/dog/0.png").write_bytes(Path("data/cat/0.png").read_bytes()[:50]),
            "0.png",
        ),
        (lambda: Path("data/dog/gone.png").symlink_to("nowhere"), "gone.png cannot be read"),
        (lambda: Path("data/empty one").mkdir(), "the class 'empty one' .* has no image files"),
        (lambda: save_image("data/rare/0.png"), "the class 'rare' has one training sample"),
        (lambda: Path("data/dog").rename("elsewhere"), "at least two"),
    ],
)
def test_what_is_wrong_with_a_folder_is_named(spoil, message):
    image_folder("data")
    spoil()
    with pytest.raises(InputError, match=message):
        len(load_data("data").splits)


def save_tone(path, hertz, rate=16_000, seconds=1.0, channels=1, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)
    soundfile.write(path, np.tile(wave[:, None], channels), rate, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", {"rate": 8000}),
        ("a.WAV", {"rate": 44_100, "channels": 2}),
        ("a.wav", {"rate": 48_000, "subtype": "PCM_24"}),
        ("a.wav", {"subtype": "FLOAT"}),
        ("a.flac", {"seconds": 3}),
        ("a.wav", {"seconds": 0.3}),
    ],
)
def test_a_tone_lands_in_its_mel_band_however_it_was_saved(name, options):
    save_tone(name, 1000, **options)
    spectrogram = read_audio(name, 32)
    assert spectrogram.shape == (32, 32, 1)
    # 1 kHz is 1,000 mel, and the bands are centred 2,840 / 33 mel apart.
    assert spectrogram[:, 16, 0].argmax() == round(1000 / (2840 / 33)) - 1


def test_an_audio_folder_is_recognised_and_a_bad_recording_named():
    for name, hertz in (("high", 3000), ("low", 200)):
        for number in range(2):
            save_tone(f"data/{name}/{number}.wav", hertz + number)
    dataset = load_data("data")
    assert (dataset.preprocessing.medium, dataset.decoded.shape) == ("audio", (32, 32, 1))
    with pytest.raises(InputError, match="cifar10 is image data"):
        load_data("data", name="cifar10")
    write("data/low/bad.wav", "text")
    with pytest.raises(InputError, match=r"bad.wav cannot be read"):
        load_data("data")


def test_speech_commands_honours_its_lists():
    for word in ("no", "yes", "_background_noise_"):
        for number, speaker in enumerate("abcd"):
            pitch = 300 * len(word) + 2000 * number // 3
            save_tone(f"speech/{word}/{speaker}_nohash_0.wav", pitch, seconds=0.1)
    write("speech/validation_list.txt", "yes/a_nohash_0.wav\r\n")
    write("speech/testing_list.txt", "no/b_nohash_0.wav\nno/c_nohash_0.wav\n")
    dataset = load_data("speech")
    assert dataset.classes == ("no", "yes")
    assert [sorted(split.tolist()) for split in dataset.splits] == [[0, 1, 2, 3, 4], [5], [6, 7]]
    assert dataset.decoded.labels.tolist() == [0, 0, 1, 1, 1, 1, 0, 0]
