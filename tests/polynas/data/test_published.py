"""Data sets as people publish them, through `polynas data`."""

import io
import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import tifffile
from imagecodecs import png_encode
from PIL import Image

from polynas.data.audio import read_audio
from polynas.data.images import read_image
from tests.helpers import image_folder, load_data, save_image, write
from tests.polynas.data.shades import (
    FILES,
    SHADES,
    assert_labels_fit,
    noise,
    picture,
    pictures,
    table,
    tone,
    values,
    warned,
)


@pytest.mark.parametrize(
    ("pattern", "file", "header", "row"),
    [
        ("images/{stem}.jpg", "labels.csv", "\ufeffID;Label\r", "{stem};{name}\r\n;"),
        ("{stem}.png", "metadata.jsonl", "", '{{"file_name": "{stem}.png", "label": "{name}"}}'),
        ("train/{stem}.png", "train.tsv", "id\tbreed", "{stem}\t{name}"),
        ("{stem}.png", "_classes.csv", "filename, dark, light", "{stem}.png, {other}, {label}"),
        (
            "a/{stem}.png",
            "meta/a.csv",
            "file,target,category,take",
            "{stem}.png,{label},{name},{third}",
        ),
        ("a/{stem}.png", "a.csv", "", "a/{stem}.png,{name}"),
        ("a/{stem}.png", "a.csv", ",path,class", "{n},C:\\Users\\me\\a\\{stem}.PNG,{name}"),
        ("a/{stem}.png", "a.csv", "sep=;\nMy labels;\nfile;label", "./a/{stem}.jpg ; {name}"),
        ("a/{stem}.png", "a.csv", "file,mask,label", "{stem}.png,none,{label}.0"),
    ],
)
def test_labels_in_a_table(read, pattern, file, header, row):
    pictures(pattern)
    table(file, header, row)
    write("data/sample_submission.csv", "id,label\nd00,0\nd01,1")
    assert read()["classes"] == (["0", "1"] if ".0" in row else ["dark", "light"])
    assert_labels_fit()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1250"])
def test_a_tables_encoding_and_order_change_nothing(read, encoding):
    pictures("a/{stem}.png")
    rows = [f"{stem},{'łoś' if name == 'dark' else 'żółw'}" for name, stem in FILES]
    write("data/a.csv", "\n".join(["file,label", *rows]))
    clean = load_data("data")
    Path("data/a.csv").write_text("\r\n".join(["file,label", *rows[::-1]]), encoding)
    if encoding == "cp1250":
        assert "a.csv is not in the encoding utf-8, at line 2" in read(code=2)
        assert "data.encoding" in read(code=2) and "unknown" in read("data.encoding=pl", code=2)
    again = load_data("data", encoding="windows-1250" if encoding == "cp1250" else "utf-8")
    assert (again.classes, again.digest) == (("łoś", "żółw"), clean.digest)


def test_labels_that_look_the_same_are_one_class_and_an_empty_table_is_named(read):
    pictures("a/{stem}.png")
    spellings = ["a {}", "a\xa0{}", "a  {}", "a {}\0", "\x1b[32ma {}\x1b[0m"]
    rows = [f"{stem},{spellings[n % 5].format(name)}" for n, (name, stem) in enumerate(FILES)]
    write("data/a.csv", "\n".join(["file,label", *rows]))
    assert read()["classes"] == ["a dark", "a light"]
    write("data/a.csv", "file,label\n")
    assert "a.csv has no rows" in read("data.labels=a.csv", code=2)


@pytest.mark.parametrize(
    ("own", "other", "file"),
    [("train", "test", "train.csv"), ("images", "test", "train.csv"), ("images", "masks", "a.csv")],
)
def test_a_namesake_never_stands_in_for_a_missing_file(read, own, other, file):
    pictures(own + "/{stem}.png")
    pictures(other + "/{stem}.png")
    table(file, "file,label", "{stem}.png,{name}")
    assert sum(read()["samples"].values()) == 20
    Path("data", own, "d03.png").unlink()
    assert "'d03.png' is missing beside the others" in read(code=2)


def test_the_split_chooses_among_namesakes():
    pictures("train/{stem}.png")
    for name, stem in FILES:
        save_image(f"data/valid/{stem}.png", picture("dark" if name == "light" else "light"))
    table("train.csv", "file,label", "{stem},{label}")
    table("valid.csv", "file,label", "{stem},{other}")
    assert_labels_fit(40)


def test_namesakes_with_the_same_bytes_are_one_file(read):
    pictures("PART_1/{stem}.png")
    shutil.copytree("data/PART_1", "data/part_1")
    table("a.csv", "image_id,dx", "{stem},{name}")
    assert_labels_fit()
    save_image("data/part_1/d00.png", picture("light"))
    assert "Write its folder too" in read(code=2)


def test_groups_from_a_table_leave_the_class_folders_in_charge(read):
    pictures("{name}/{stem}.png")
    write(
        "data/patients.csv",
        "\n".join(["file,patient,sex", *(f"{x},{x[-1]},{'FM'[int(x[-1]) % 2]}" for _, x in FILES)]),
    )
    assert "the same 'patient' stay in one split" in warned(read())
    assert read()["classes"] == ["dark", "light"]
    assert load_data("data").rows.has_groups
    assert not load_data("data", group_column=None).rows.has_groups


@pytest.mark.parametrize("name", ["Y", "person", "train", "target"])
def test_a_one_hot_class_may_have_any_name(read, name):
    pictures("a/{stem}.png")
    table("a.csv", f"file,other,{name}", "{stem},{other},{label}")
    assert set(read()["classes"]) == {name, "other"}


def test_a_row_of_two_classes_or_two_splits_is_refused(read):
    pictures("a/{stem}.png")
    table("a.csv", "file,dark,light", "{stem},1,{label}")
    assert "row 12 has dark, light" in read(code=2)
    table("a.csv", "file,label,split", "{stem},{name},train\n{stem},{name},test")
    assert "is in both train and test" in read(code=2)


def test_bare_quotes_swallow_no_rows():
    pictures("a/{stem}.png")
    quoted = {"d05": '"Well', "l02": 'so"'}
    rows = [f"{stem}\t{quoted.get(stem, stem + '.')}!\t{name}" for name, stem in FILES]
    write("data/a.tsv", "\n".join(["path\tsentence\tlabel", *rows]))
    assert_labels_fit()


@pytest.mark.parametrize("column", ["partition", "cv_fold", "is_train"])
def test_a_column_of_splits_is_never_the_labels(read, column):
    pictures("a/{stem}.png")
    table("a.csv", f"image_id,{column}", "{stem},{label}")
    assert "gives no labels" in read(code=2)


def test_a_guessed_column_is_said(read):
    pictures("a/{stem}.png")
    table("a.csv", "Id,Two Eyes,score", "{stem},{label},{n}.5")
    assert "--set 'data.label_column=Two Eyes'" in warned(read())


@pytest.mark.parametrize(
    ("header", "values"), [("is_train", ("1", "0")), ("train_test", ("Train", "Test"))]
)
def test_other_columns_of_splits(read, header, values):
    pictures("a/{stem}.png")
    rows = [f"{stem},{name},{values[stem[-1] > '6']}" for name, stem in FILES]
    write("data/a.csv", "\n".join([f"file,label,{header}", *rows]))
    assert read()["samples"]["test"] == 6


@pytest.mark.parametrize("main", ["train.csv", "trainval.csv", "labels.csv"])
def test_a_test_table_is_never_trained_on_nor_given_labels(read, main):
    pictures("a/{stem}.png")
    rows = [f"{stem},{name}" for name, stem in FILES]
    write(Path("data", main), "\n".join(["file,breed", *rows[3:-3]]))
    write("data/test.csv", "\n".join(["file,breed", *rows[:3], *rows[-3:]]))
    assert read()["samples"] == {"train": 12, "val": 2, "test": 6}
    assert read("data.labels=*.csv")["samples"]["test"] == 6
    write("data/test.csv", "file,sex\nd00,F\nd01,F\nd02,M\nl09,M")
    assert read()["classes"] == ["dark", "light"]
    assert "Left out 6 files with no label" in warned(read())


def test_tables_of_the_same_files_are_not_pooled(read):
    pictures("a/{stem}.png")
    for file in ("train_fold0.csv", "val_fold1.csv"):
        table(file, "file,label", "{stem},{name}")
    assert "as 'val' and as 'train'. Choose with --set data.labels=" in read(code=2)


def test_a_class_folder_named_like_a_split_is_none(read):
    pictures("{name}/{stem}.png")
    Path("data/light").rename("data/test tube")
    Path("data/dark").rename("data/train station")
    table("a.csv", "file,label", "{stem},{label}")
    assert read("data.labels=a.csv")["samples"]["test"] == 2


@pytest.mark.parametrize(("train", "test"), [("train", "eval"), ("TrainData", "TestData")])
def test_other_names_of_split_folders(read, train, test):
    pictures(train + "/{name}/{stem}.png")
    pictures(test + "/{name}/{stem}.png")
    assert (read()["classes"], read()["samples"]["test"]) == (["dark", "light"], 20)


def test_a_table_labels_the_files_outside_the_class_folders(read):
    pictures("Train/{name}/{stem}.png")
    pictures("Test/t{stem}.png")
    table("Test.csv", "Path,ClassId", "Test/t{stem}.png,{name}")
    assert read()["samples"] == {"train": 18, "val": 2, "test": 20}
    assert_labels_fit(40)


def test_given_splits_that_share_groups_and_copies_of_another_class_get_warnings(read):
    pictures("a/{stem}.png")
    shutil.copy("data/a/d00.png", "data/a/l00.png")
    rows = [
        f"{x},{name},{'test' if x[-1] > '7' else 'train'},{x[-1] if x[-1] < '8' else 0}"
        for name, x in FILES
    ]
    write("data/a.csv", "\n".join(["file,label,split,patient", *rows]))
    said = warned(read("data.group_column=patient"))
    assert "1 group of patient in the given test split is in the training split too" in said
    assert "another class than their original: 1 file" in said


def test_split_folders_with_a_table_in_each(read):
    for split in ("train", "val", "test"):
        pictures(split + "/{stem}.png")
    assert "look like splits" in read(code=2)
    for split in ("train", "val", "test"):
        table(f"{split}/metadata.csv", "file_name,label", "{stem}.png,{name}")
    assert read()["samples"] == {"train": 20, "val": 20, "test": 20}
    assert_labels_fit(60)


def test_a_column_gives_the_splits_and_unlabelled_files_are_counted(read):
    pictures("a/{stem}.png")
    save_image("data/a/extra.png")
    rows = [
        f"{stem},{name},{['Training', 'valid', 'PublicTest'][n % 3]}"
        for n, (name, stem) in enumerate(FILES)
    ]
    write("data/a.csv", "\n".join(["id,label,Usage", *rows]))
    found = read()
    assert found["samples"] == {"train": 7, "val": 7, "test": 6}
    assert "Left out 1 file with no label" in warned(found)


def test_folds_are_no_classes_and_groups_stay_together(read):
    for number, (name, stem) in enumerate(FILES):
        tone(f"data/fold{number % 3}/{stem}.wav", 10 * SHADES[name])
    assert "data.labels" in read(code=2)
    table("clips.csv", "slice_file_name,fold,class", "{stem}.wav,{third},{name}")
    found = read()
    assert found["classes"] == ["dark", "light"]
    dataset = load_data("data")
    groups = [set(dataset.decoded.groups[rows]) for rows in dataset.splits]
    assert list(map(len, groups)) == [1, 1, 1] and len(set.union(*groups)) == 3


@pytest.mark.parametrize(
    ("header", "row", "message", "setting"),
    [
        ("file,shade,site", "{stem},{name},{third}", "shade, site", "label_column=shade"),
        ("left,right,label", "{stem}.png,x{stem}.png,{name}", "left, right", "file_column=left"),
        (
            "file,dark,light,blurred",
            "{stem},{other},{label},1",
            "one-hot",
            "label_column=[dark,light]",
        ),
    ],
)
def test_unclear_columns_are_named_with_the_key(read, header, row, message, setting):
    pictures("a/{stem}.png")
    pictures("a/x{stem}.png")
    table("a.csv", header, row)
    error = read(code=2)
    assert message in error and f"data.{setting.partition('=')[0]}" in error
    assert read(f"data.{setting}")["classes"] == ["dark", "light"]


def test_every_bad_row_is_named(read):
    pictures("a/{stem}.png")
    table("a.csv", "file,label\ngone,dark\nd00,light\nlost,dark", "{stem},{name}")
    error = read(code=2)
    assert all(each in error for each in ("row 2:", "'gone'", "'lost'", "both 'light' and 'dark'"))


def test_a_table_that_disagrees_with_the_class_folders_is_a_question(read):
    pictures("{name}/{stem}.png")
    table("a.csv", "file,label", "{stem},{label}")
    assert "table" not in warned(read())
    table("a.csv", "file,label", "{stem},{third}")
    assert "--set data.label_column=label, or --set data.class_level=1" in read(code=2)
    assert read("data.class_level=1")["classes"] == ["dark", "light"]
    assert read("data.label_column=label")["classes"] == ["0", "1", "2"]
    assert read("data.labels=a.csv")["classes"] == ["0", "1", "2"]


def test_parquet_with_its_images_and_class_names(read):
    def encoded(name):
        picture(name).save(file := io.BytesIO(), "PNG")
        return {"bytes": file.getvalue(), "path": None}

    about = {"info": {"features": {"label": {"names": list(SHADES), "_type": "ClassLabel"}}}}
    Path("data/plain").mkdir(parents=True)
    for split in ("train-0-of-2", "train-1-of-2", "test-0-of-1"):
        columns = {"img": [encoded(name) for name, _ in FILES], "label": [0] * 10 + [1] * 10}
        stored = pyarrow.table(columns).replace_schema_metadata({"huggingface": json.dumps(about)})
        pyarrow.parquet.write_table(stored, f"data/plain/{split}.parquet", row_group_size=7)
    assert read()["samples"] == {"train": 36, "val": 4, "test": 20}
    assert_labels_fit(60)
    shutil.copytree("data/plain", "data/other")
    assert "data.labels" in read(code=2)


def test_variants_above_classes_are_offered(read):
    pictures("color/{name}/{stem}.png")
    pictures("grayscale/{name}/{stem}.png")
    assert "data/color, or --data" in read(code=2)
    assert read("data.class_level=2")["classes"] == ["dark", "light"]
    assert read("data.class_level=1")["classes"] == ["color", "grayscale"]


def test_the_same_subfolders_in_every_class_are_a_question(read):
    image_folder("data/cat", ["indoors", "outdoors"])
    image_folder("data/dog", ["indoors", "outdoors"])
    assert "--set data.class_level=1, or --set data.class_level=2" in read(code=2)
    assert read("data.class_level=1")["classes"] == ["cat", "dog"]


@pytest.mark.parametrize("mask", ["{stem}_mask.png", "{stem}-seg_1.png", "masks/{stem}.png"])
def test_masks_and_notes_are_left_out_aloud(read, mask):
    pictures("{name}/{stem}.png")
    pictures("{name}/" + mask)
    write("data/meta/licence.txt", "CC0")
    write("data/dark/a.dcm", "")
    masks = "light/masks (10 .png)" if "/" in mask else "20 masks"
    assert all(x in warned(read()) for x in (masks, "meta (1 .txt)", "1 .dcm"))
    assert_labels_fit()


def test_people_in_masks_are_no_masks():
    pictures("{name}/{stem}_mask.png")
    assert_labels_fit()


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("png", lambda file, x: Image.fromarray((4 * x).astype(np.uint16)).save(file)),
        ("png", lambda file, x: file.write_bytes(png_encode(np.dstack([4 * x] * 3).astype("u2")))),
        ("tif", lambda file, x: tifffile.imwrite(file, np.dstack([16 * x] * 3).astype("u2"))),
        ("tif", lambda file, x: tifffile.imwrite(file, (4 * x - 1000).astype(np.int16))),
        ("tif", lambda file, x: tifffile.imwrite(file, np.where(x < 11, np.nan, 290 + x / 20))),
        ("tif", lambda file, x: tifffile.imwrite(file, np.array([x / 255] * 3), photometric="rgb")),
    ],
)
def test_deep_images_share_one_scale_that_a_model_keeps(suffix, save):
    for name, stem in FILES:
        (file := Path("data", name, f"{stem}.{suffix}")).parent.mkdir(parents=True, exist_ok=True)
        save(file, values(name))
    assert_labels_fit()
    dataset = load_data("data")
    pixels = dataset.decoded.read(np.arange(20))
    assert np.ptp(pixels) > 200
    assert (dataset.preprocessing.pixels(str(file)) == pixels[-1]).all()


def test_a_hot_pixel_darkens_nothing():
    for number, (name, stem) in enumerate(FILES):
        floats = values(name, top=1).astype(np.float32)
        floats[0, 0] = 1.2 + 500 * (number == 3) if number % 2 else 1
        save_image(f"data/{name}/{stem}.tif", Image.fromarray(floats))
    assert_labels_fit()
    assert read_image("data/light/l01.tif", 1, 12).mean() == pytest.approx(200, abs=5)


def test_odd_metadata_does_no_harm():
    turned, resolution_as_text = (0x112, 3, 1, b"\6\0\0\0"), (0x11A, 2, 3, b"72\0\0")
    tags = b"".join(struct.pack("<HHI4s", *each) for each in (turned, resolution_as_text))
    left_is_white = Image.fromarray(np.repeat([[255] * 8 + [0] * 8], 16, axis=0).astype(np.uint8))
    save_image("a.jpg", left_is_white, exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4))
    assert read_image("a.jpg", 1, 16)[:6].min() > 240
    save_image("a.png", icc_profile=bytes(3 * 2**20))
    assert read_image("a.png", 3, 1).ravel().tolist() == [200, 30, 30]


def test_heic_is_read_upright():
    pixels = read_image(str(Path(__file__).with_name("files") / "turned.heic"), 3, 8)
    assert np.abs(pixels[[0, -1], 4].astype(int) - [(200, 30, 30), (30, 30, 200)]).max() < 10


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((9, 9, 13), {"planarconfig": "contig"}),
        ((6, 9, 9), {"planarconfig": "separate"}),
        ((5, 9, 9), {}),
    ],
)
def test_all_bad_files_are_named_at_once_with_their_cause(read, shape, options):
    pictures("{name}/{stem}.png")
    Path("data/dark/empty.png").touch()
    write("data/dark/page.jpg", "<html>404</html>")
    Path("data/light/cut.png").write_bytes(Path("data/light/l00.png").read_bytes()[:80])
    tifffile.imwrite("data/light/a.tif", np.ones(shape, "u2"), photometric="minisblack", **options)
    error = read(code=2)
    assert all(x in error for x in ("empty.png", "page.jpg", "cut.png", "a.tif has more bands"))


def test_copies_across_given_splits_get_a_warning(read):
    pictures("train/{name}/{stem}.png")
    shutil.copytree("data/train", "data/test")
    assert "20 test files are copies of training files" in warned(read())


def test_every_format_of_recording_is_read(read):
    kinds = ["wav", "opus", "au", "caf", "w64"]
    for number, (name, stem) in enumerate(FILES):
        options = {"format": "OGG", "subtype": "OPUS"} if number % 5 == 1 else {}
        tone(f"data/{name}/{stem}.{kinds[number % 5]}", 10 * SHADES[name], **options)
    assert sum(read()["samples"].values()) == 20


def test_a_flac_of_unknown_length_is_read():
    tone("a.flac", 1000)
    raw = bytearray(Path("a.flac").read_bytes())
    raw[21], raw[22:42] = raw[21] & 0xF0, bytes(20)  # its length, and the checksum after that
    Path("b.flac").write_bytes(raw)
    assert (read_audio("b.flac", 32) == read_audio("a.flac", 32)).all()


def test_ultrasound_is_kept(read):
    for name, stem in FILES:
        tone(f"data/{name}/{stem}.wav", {"dark": 25_000, "light": 40_000}[name], 96_000)
    assert "kept with data.sample_rate=96000" in warned(read())
    steps = load_data("data").preprocessing
    bands = [steps.pixels(f"data/{x}/{x[0]}00.wav")[:, 16].argmax() for x in SHADES]
    assert bands == [27, 31]


def test_wordnet_folders_and_fashion_are_not_taken_for_others(read):
    image_folder("data", ["n01440764", "n02102040"], size=(24, 24))
    assert (read()["name"], read()["input_shape"]) == (None, [3, 24, 24])
    shutil.rmtree("data")
    (folder := Path("data/FashionMNIST/raw")).mkdir(parents=True)
    for split in ("train", "t10k"):
        images = struct.pack(">4I", 0x803, 20, 28, 28) + noise.bytes(20 * 784)
        (folder / f"{split}-images-idx3-ubyte").write_bytes(images)
        labels = struct.pack(">2I", 0x801, 20) + bytes(range(10)) * 2
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)
    assert (read()["name"], read()["classes"][1]) == (None, "Trouser")


def test_the_report_for_people_and_its_contact_sheet(cli):
    pictures("{name}/{stem}.png")
    code, out, _ = cli("data", "data", "--out", "sheet.png")
    assert code == 0 and "a folder for each class" in out
    assert "in all 16 2 2" in " ".join(out.split())
    sheet = np.asarray(Image.open("sheet.png").convert("L"))
    assert (
        np.median(sheet[40:100, 400:1000]) < 80 < 160 < np.median(sheet[-100:-40, 400:1000]) < 240
    )
