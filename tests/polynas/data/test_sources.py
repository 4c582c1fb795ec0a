"""Folders, tables and lists combine, and what has two readings is a question."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import image_folder, load_data, save_image, write
from tests.polynas.data import exports
from tests.polynas.data.shades import FILES, assert_labels_fit, pictures, table, warned


def as_flags(keys):
    return [f"data.{key}={value}" for key, value in keys.items()]


def assert_groups_are_whole(count, **keys):
    dataset = load_data("data", **keys)
    groups = [set(dataset.decoded.groups[rows]) for rows in dataset.splits]
    assert sum(map(len, groups)) == len(set.union(*groups)) == count


def test_masks_beside_the_list_are_not_the_pictures():
    assert_labels_fit(**exports.masks_beside_the_list())


def test_namesakes_in_a_folder_of_unknown_purpose_are_a_question(read):
    keys = exports.masks_beside_the_list("meta", "outlines")
    ways = "--set data.file_folder=images, or --set data.file_folder=meta/outlines"
    assert ways in read(*as_flags(keys), code=2)
    assert_labels_fit(**keys, file_folder="images")


def test_each_site_has_its_own_table_for_the_same_names():
    for site in ("north", "south"):
        pictures(site + "/images/{stem}.png")
        table(f"{site}/labels.csv", "file,label", "{stem},{name}")
    assert_labels_fit(40, label_column="label")


@pytest.mark.parametrize("keys", [{}, {"group_column": "lesion_id"}, {"labels": "truth.csv"}])
def test_labels_are_in_one_table_and_groups_in_another(keys):
    exports.groups_in_a_second_table()
    assert_labels_fit(**keys)
    assert_groups_are_whole(10, **keys)


@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("/data/upload/1/0a1b2c3d-{}", "{}"),
        ("/data/upload/1/0a1b2c3d-{}", "0a1b2c3d-{}"),
        ("D:\\Shots\\2024\\{}", "{}"),
        ("https://bucket.example/my%20shot%20{}?signature=1", "my shot {}"),
    ],
)
def test_paths_from_another_computer_outrank_task_numbers(cell, file):
    exports.labelling_tool(cell, file)
    assert_labels_fit()


def test_task_numbers_are_not_taken_for_files_in_silence(read):
    exports.labelling_tool("upload_of_{}")
    assert "--set data.file_column=id, or --set data.file_column=image" in read(code=2)


def test_a_file_in_another_folder_does_not_stand_in_for_a_path(read):
    pictures("images/{stem}.png")
    pictures("other/{stem}.png")
    table("a.csv", "file,label", "/old/images/{stem}.png,{name}")
    Path("data/images/d03.png").unlink()
    assert "no image or recording '/old/images/d03.png'" in read("data.labels=a.csv", code=2)


@pytest.mark.parametrize("name", ["no_label", "Unlabeled images", "to-label", "unsorted"])
def test_a_folder_named_as_unlabelled_is_no_class(read, name):
    exports.folder_of_unlabelled(name)
    assert read()["classes"] == ["dark", "light"]
    assert f"Left out the folder {name} (20 .png)" in warned(read())
    assert name in read("data.class_level=1")["classes"]


def test_patients_in_the_paths_stay_whole(read):
    keys = exports.patients_in_the_paths()
    assert "--set data.group_pattern=none" in warned(read(*as_flags(keys)))
    assert_groups_are_whole(20, **keys)
    assert_groups_are_whole(60, **keys, group_pattern=None)
    assert_groups_are_whole(10, **keys, group_pattern=r"patient\d+(\d)/")
    for pattern, cause in (("[a", "not a regular expression"), ("[x]{3}", "matches no file")):
        assert cause in read(*as_flags(keys | {"group_pattern": pattern}), code=2)


def test_people_who_are_the_classes_are_no_groups():
    assert not load_data(image_folder("data", [f"person{n}" for n in range(8)])).rows.has_groups


@pytest.mark.parametrize("keys", [{}, {"labels": "GT-test.csv"}, {"label_column": "ClassId"}])
def test_class_folders_train_and_a_table_labels_the_test_set(read, keys):
    exports.only_the_test_labels_in_a_table()
    assert read(*as_flags(keys))["samples"] == {"train": 18, "val": 2, "test": 20}
    decoded = load_data("data", **keys).decoded
    assert (decoded.read(np.arange(40)).mean(axis=(1, 2, 3)) > 120).tolist() == list(decoded.labels)


def test_test_labels_that_are_not_the_folders_are_refused(read):
    exports.only_the_test_labels_in_a_table()
    table("GT-test.csv", "Filename;ClassId", "{stem}.png;{third}")
    assert "as '2', and no class folder is named so" in read(code=2)


@pytest.mark.parametrize(
    "line", ["{name}/{stem}", "images/{name}/{stem}.png 7", "{stem}.png", "./{name}/{stem}.png\r"]
)
def test_splits_in_lists(read, line):
    exports.splits_in_lists(line)
    assert (read()["classes"], read()["samples"]["test"]) == (["dark", "light"], 6)
    assert_labels_fit()


def test_a_list_may_have_spaces_in_its_paths_and_name_only_the_test_files(read):
    exports.splits_in_lists("{name} one/{stem}.png")
    Path("data/meta/train.txt").unlink()
    for name in ("dark", "light"):
        Path("data/images", name).rename(f"data/images/{name} one")
    assert read()["samples"] == {"train": 12, "val": 2, "test": 6}


def test_lists_of_several_folds_are_a_question(read):
    exports.splits_in_lists(names=("train1.txt", "test1.txt"))
    exports.splits_in_lists(names=("test2.txt", "train2.txt"))
    assert "--set data.labels=train1.txt" in read(code=2)
    assert read("data.labels=*2.txt")["samples"]["test"] == 14


@pytest.mark.parametrize("beside", [(), ("figures/a.png", "figures/b.png")])
def test_tables_give_class_folders_their_splits(read, beside):
    exports.splits_in_tables()
    for file in beside:
        save_image(Path("data", file))
    assert read()["samples"] == {"train": 12, "val": 4, "test": 4}
    assert_labels_fit()


def test_namesakes_in_class_folders_are_told_apart_by_their_labels(read):
    image_folder("data", count=5)
    rows = [f"{n}.png,{x},{'test' if n else 'train'}" for x in ("cat", "dog") for n in (0, 1)]
    rows += [f"{n}.png,{x},train" for x in ("cat", "dog") for n in (2, 3, 4)]
    write("data/a.csv", "\n".join(["file,label,split", *rows]))
    assert read()["samples"] == {"train": 6, "val": 2, "test": 2}


def test_a_workbook_reads_as_its_csv_does(read):
    pictures("a/{stem}.png")
    table("a.csv", "file,label", "{stem}.png,{label}")
    expected = load_data("data").digest
    Path("data/a.csv").unlink()
    rows = [[f"{stem}.png", float(name == "light")] for name, stem in FILES]
    sheets = {"notes": [["Checked twice"]], "Sheet1": [["My labels"], [], ["file", "label"], *rows]}
    exports.workbook("data/labels.xlsx", sheets)
    write("data/~$labels.xlsx", "Excel has it open")
    assert load_data("data").digest == load_data("data/labels.xlsx").digest == expected

    header = [["file", "label"]]
    exports.workbook(
        "data/labels.xlsx", {"train": header + rows[3:-3], "test": header + rows[::19]}
    )
    assert read()["samples"] == {"train": 12, "val": 2, "test": 2}
    write("data/labels.xlsx", "cut short")
    assert "labels.xlsx cannot be read" in read(code=2)


def test_an_archive_is_named(read):
    exports.archive()
    assert "Unpack any that has samples" in read(code=2) and "photos.zip" in read(code=2)
    pictures("{name}/{stem}.png")
    assert "photos.zip" in warned(read())


@pytest.mark.parametrize("keys", [{}, {"label_column": "mode"}])
def test_a_column_of_vehicles_is_not_the_split(read, keys):
    pictures("a/{stem}.png")
    rows = [f"{stem},{('bus', 'train', 'car')[n % 3]}" for n, (_, stem) in enumerate(FILES)]
    write("data/a.csv", "\n".join(["file,mode", *rows]))
    found = read(*as_flags(keys))
    assert (found["classes"], sum(found["samples"].values())) == (["bus", "car", "train"], 20)


def test_a_given_column_is_never_overruled(read):
    pictures("a/{stem}.png")
    rows = [
        f"{x},{name},{'test' if x[-1] > '6' else 'train'},{'test' if x[-1] > '8' else 'train'}"
        for name, x in FILES
    ]
    write("data/a.csv", "\n".join(["file,label,first,second", *rows]))
    assert "--set data.split_column=first, or --set data.split_column=second" in read(code=2)
    assert read("data.split_column=first")["samples"]["test"] == 6
    assert read("data.split_column=none")["given_splits"] == ["train"]
    assert read("data.label_column=first", "data.split_column=none")["classes"] == ["test", "train"]
    for role in ("file", "label", "split", "group"):
        assert "there is no column 'third'" in read(
            "data.split_column=first", f"data.{role}_column=third", code=2
        )


def test_a_stray_quote_moves_no_label(read):
    pictures("a/{stem}.png")
    quoted = {"d05": '"Well', "l02": 'so"'}
    rows = [f"{stem},{quoted.get(stem, stem)}!,{name}" for name, stem in FILES]
    write("data/a.csv", "\n".join(["file,note,label", *rows]))
    assert "a.csv cannot be read as a table" in read(code=2)


@pytest.mark.parametrize("file", ["train.log", "study.db"])
def test_a_class_with_a_log_in_its_folder_stays(read, file):
    write(image_folder("data", ["bus", "car", "train"]) / "train" / file, "epoch 1")
    assert read()["classes"] == ["bus", "car", "train"]
    assert Path(file).suffix in warned(read())


@pytest.mark.parametrize(("name", "known_as"), [("cifar10", "cifar10"), ("digits", None)])
def test_a_folder_named_like_a_data_set_is_used(read, name, known_as, monkeypatch):
    monkeypatch.delattr("polynas.data.identification.downloaded")
    image_folder(name)
    assert (read(at=name)["classes"], read(at=name)["name"]) == (["cat", "dog"], known_as)


def test_a_bundle_named_like_a_data_set_is_not_its_data(read):
    write("digits/model.safetensors", "")
    assert read(at="digits")["name"] == "digits"


def rows_in(file, header, rows):
    write(Path("data", file), "\n".join(filter(None, [header, *rows])))


LABELLED = [f"{stem}.png,{name}" for name, stem in FILES]


@pytest.mark.parametrize(
    ("train", "test"), [("TrainLabels.csv", "TestLabels.csv"), ("trainval.txt", "test.txt")]
)
def test_a_list_names_its_split_however_that_is_spelt(read, train, test):
    pictures("a/{stem}.png")
    rows_in(train, None, LABELLED[3:-3])
    rows_in(test, None, LABELLED[:3] + LABELLED[-3:])
    assert read()["samples"] == {"train": 12, "val": 2, "test": 6}


def test_a_table_of_patients_gives_their_files_labels_and_splits(read):
    pictures("a/{stem}.png")
    rows_in(
        "a.csv", "file,patient,side", (f"{x},p{n // 2},{n % 2}" for n, (_, x) in enumerate(FILES))
    )
    rows = (f"p{n},{FILES[2 * n][0]},{'train' if n % 5 else 'test'}" for n in range(10))
    rows_in("patients.csv", "patient,diagnosis,split", rows)
    assert_labels_fit()
    assert read()["samples"]["test"] == 4
    assert "patients.csv" not in warned(read())


def test_a_numbered_patient_is_not_the_file_of_that_number():
    for n in range(20):
        save_image(f"data/a/{n + 1}.png", (n, 0, 0))
    rows_in("a.csv", "file,patient_id", (f"{n + 1}.png,{n // 2 + 1}" for n in range(20)))
    rows_in("patients.csv", "patient_id,diagnosis", (f"{n + 1},{'ab'[n % 2]}" for n in range(10)))
    labels = {Path(x.item).stem: x.label for x in load_data("data").manifest.listed}
    assert labels == {str(n + 1): "ab"[n // 2 % 2] for n in range(20)}


def test_test_labels_are_not_another_column_with_the_same_values():
    for n in range(20):
        save_image(f"data/train/{n % 2}/a{n}.png", (n, 0, 0))
        save_image(f"data/test/b{n}.png", (n, 9, 0))
    rows_in("test.csv", "file,sex,label", (f"b{n}.png,{n // 10},{n % 2}" for n in range(20)))
    tested = [x for x in load_data("data").manifest.listed if x.split == "test"]
    assert {Path(x.item).stem: x.label for x in tested} == {f"b{n}": str(n % 2) for n in range(20)}


def test_a_given_split_column_outranks_the_name_of_a_table(read):
    pictures("a/{stem}.png")
    rows_in("train.csv", "file,label", LABELLED)
    rows_in("b.csv", "file,mine", (f"{x},{'test' if x[-1] > '6' else 'train'}" for _, x in FILES))
    assert read("data.labels=train.csv", "data.split_column=mine")["samples"]["test"] == 6
    table("b.csv", "file,mine", "{stem},{third}")
    assert "needs train, val and test, and has 0, 1, 2" in read("data.split_column=mine", code=2)


@pytest.mark.parametrize("name", ["sample_solution.csv", "predictions.csv"])
def test_answers_that_are_not_the_truth_are_named_and_left_out(read, name):
    pictures("train/{name}/{stem}.png")
    pictures("test/t{stem}.png")
    table(name, "file,label", "t{stem},dark")
    assert read()["given_splits"] == ["train"]
    assert name in warned(read())


def test_a_folder_of_test_files_beside_the_classes_is_no_class(read):
    pictures("{name}/{stem}.png")
    pictures("test/t{stem}.png")
    assert read()["classes"] == ["dark", "light"]
    assert "'test' is no class" in warned(read())


def test_what_a_spreadsheet_does_to_cells_is_undone_or_named(read):
    pictures("a/{stem}.png")
    for n, (_, stem) in enumerate(FILES):
        Path(f"data/a/{stem}.png").rename(f"data/a/{n:04}.png")
    table("a.csv", "id,label", "{n},{name}")
    assert_labels_fit()
    rows = [f"{n},{name}" for n, (name, _) in enumerate(FILES)]
    rows_in("a.csv", "id,label", [*rows[1:], "0,#N/A"])
    assert_labels_fit(19)
    merged = (f"{row},{'' if n % 2 else f'p{n}'}" for n, row in enumerate(rows))
    rows_in("a.csv", "id,label,patient", merged)
    assert "'patient' gives no group to 10 files" in read(code=2)


def test_tables_agree_on_their_column_of_labels(read):
    pictures("a/{stem}.png")
    numbered = [f"{stem},{int(name == 'light')}" for name, stem in FILES]
    named = (f"{row},{name}" for row, (name, _) in zip(numbered[3:-3], FILES[3:-3], strict=True))
    rows_in("train.csv", "file,label,label_name", named)
    rows_in("test.csv", "file,label", numbered[:3] + numbered[-3:])
    assert read()["classes"] == ["0", "1"]
