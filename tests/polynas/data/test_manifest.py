"""`polynas data --manifest`, and the manifest as `--data`."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from tests.helpers import image_folder, load_data, pixels_and_names, write
from tests.polynas.data import exports
from tests.polynas.data.shades import FILES, assert_labels_fit, picture, pictures


def rows_in(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def save(file, rows):
    with Path(file).open("w", encoding="utf-8", newline="") as lines:
        writer = csv.DictWriter(lines, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


def contents(dataset):
    """Of each split, its pictures with their classes."""
    splits = (pixels_and_names(dataset, rows) for rows in dataset.splits)
    return [sorted(zip(names, map(bytes, pixels), strict=True)) for pixels, names in splits]


def odd_names():
    image_folder("data", ["-ve", "=1+1", "007", 'a "b", c', "żółw #1", "NA"], count=10)


def parquet():
    def encoded(name):
        picture(name).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    Path("data").mkdir()
    names = [name for name, _ in FILES]
    columns = {"mask": [encoded("dark") for _ in names], "image": list(map(encoded, names))}
    pyarrow.parquet.write_table(pyarrow.table(columns | {"label": names}), "data/a.parquet")


def copies():
    image_folder("data/train", count=10)
    shutil.copy("data/train/cat/0.png", image_folder("data/val") / "cat/copy.png")


@pytest.mark.parametrize("out", ["elsewhere/a.csv", "data/manifest.csv"])
@pytest.mark.parametrize(
    "layout",
    [odd_names, parquet, copies, exports.patients_in_the_paths, exports.groups_in_a_second_table],
)
def test_a_manifest_gives_the_same_samples_classes_and_splits(cli, layout, out):
    keys = layout() or {}
    expected = load_data("data", **keys)
    flags = (x for key, value in keys.items() for x in ("--set", f"data.{key}={value}"))
    assert cli("data", "data", "--manifest", out, *flags).code == 0
    assert list(rows_in(out)[0]) == ["file", "label", "split", "group"]
    assert not [x for row in rows_in(out) for x in row.values() if x.startswith(("=", "-"))]
    found = load_data(out)
    assert contents(found) == contents(expected)
    assert len(set(found.decoded.groups)) == len(set(expected.decoded.groups))


@pytest.mark.parametrize("data", ["digits", "a.npz"])
def test_arrays_have_a_manifest_too(cli, data):
    np.savez("a.npz", x=np.random.default_rng(0).random((30, 6, 6)), y=list("abc") * 10)
    assert cli("data", data, "--manifest", "a.csv").code == 0
    whole = load_data(name=data) if data == "digits" else load_data(data)
    assert contents(load_data("a.csv")) == contents(whole)
    save("a.csv", [*rows_in("a.csv"), {"file": f"{data}#9999", "label": whole.classes[0]}])
    assert f"names {data}#9999, but there are" in cli("data", "a.csv").err


def test_every_edit_counts_and_none_is_overwritten(cli):
    exports.splits_in_tables()
    cli("data", "data", "--manifest", "data/m.csv")
    rows = [row | {"label": row["label"][0], "split": ""} for row in rows_in("data/m.csv")[2:]]
    save("data/m.csv", [row | {"group": row["file"][-5], "note": "ok"} for row in rows])
    assert "already exists" in cli("data", "data", "--manifest", "data/m.csv").err
    dataset = load_data(Path("data").rename("moved") / "m.csv")
    assert (dataset.classes, list(dataset.decoded.splits)) == (("d", "l"), ["train"])
    assert (len(dataset.decoded.labels), len(set(dataset.decoded.groups))) == (18, 10)


def test_any_layout_has_a_way_in(cli):
    pictures("{stem}-is-{name}.png")
    write("data/labels.xml", "<labels/>")
    refused = cli("data", "data", "--manifest", "a.csv")
    assert refused.code == 2 and "label the files that a.csv now lists" in refused.err
    save(
        "data/a.csv",
        [x | {"file": x["file"][5:], "label": x["file"][12:-4]} for x in rows_in("a.csv")],
    )
    assert_labels_fit()
