"""Layouts that publishers and labelling tools ship, each written into data/."""

import shutil
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

from PIL import Image

from tests.helpers import save_image, write
from tests.polynas.data.shades import FILES, picture, pictures, table


def masks_beside_the_list(notes="annotations", masks="trimaps"):
    pictures("images/{stem}.png")
    for number, (_, stem) in enumerate(FILES):
        save_image(f"data/{notes}/{masks}/{stem}.png", Image.new("L", (12, 12), number))
    table(f"{notes}/list.txt", "# name, kind, family", "{stem} {label} {third}")
    return {"labels": f"{notes}/list.txt", "label_column": "2"}


def groups_in_a_second_table():
    pictures("input/{stem}.png")
    table("truth.csv", "image,dark,light", "{stem},{other}.0,{label}.0")
    rows = [f"{stem},L{n // 2},{('biopsy', 'panel')[n % 2]}" for n, (_, stem) in enumerate(FILES)]
    write("data/about.csv", "\n".join(["image,lesion_id,confirmed_by", *rows]))
    return {"group_column": "lesion_id"}


def labelling_tool(cell="/data/upload/1/0a1b2c3d-{}", file="{}"):
    """Its tasks are numbered in another order than the files."""
    rows = ["annotator,choice,id,image"]
    for number, (name, _) in enumerate(FILES, start=1):
        save_image(Path("data/images", file.format(f"{number}.png")), picture(name))
        rows.append(f"1,{name},{21 - number},{cell.format(f'{number}.png')}")
    write("data/export.csv", "\n".join(rows))


def folder_of_unlabelled(name="no_label"):
    pictures("{name}/{stem}.png")
    pictures(name + "/{stem}.png")


def patients_in_the_paths():
    rows = ["Path,Age,Finding"]
    for number, (name, _) in enumerate(FILES):
        for study in (1, 2, 3):
            file = f"train/patient{number:05}/study{study}/view1.png"
            save_image(Path("data", file), picture(name))
            rows.append(f"scans-v1/{file},{30 + number},{name}")
    write("data/train.csv", "\n".join(rows))
    return {"label_column": "Finding"}


def only_the_test_labels_in_a_table():
    for name, stem in FILES:
        save_image(f"data/Training/0000{int(name == 'light')}/t{stem}.png", picture(name))
    pictures("Test/{stem}.png")
    table("GT-test.csv", "Filename;Width;ClassId", "{stem}.png;12;{label}")


def splits_in_lists(line="{name}/{stem}", names=("meta/train.txt", "meta/test.txt")):
    pictures("images/{name}/{stem}.png")
    for file, is_test in zip(names, (False, True), strict=True):
        own = [line.format(name=x, stem=y) for x, y in FILES if (y[-1] > "6") == is_test]
        write(Path("data", file), "\n".join(own))


def splits_in_tables():
    pictures("dataset/{name}/{stem}.png")
    for split, ends in (("train", "012345"), ("val", "67"), ("test", "89")):
        rows = [f"dataset/{name}/{stem}.png,{name}" for name, stem in FILES if stem[-1] in ends]
        write(f"data/{split}.csv", "\n".join(["file,class", *rows]))


def western_table():
    pictures("a/{stem}.png")
    rows = [f"{stem},{'café' if name == 'dark' else 'thé'}" for name, stem in FILES]
    Path("data/a.csv").write_text("\n".join(["file,label", *rows]), "cp1252")


def same_subfolders():
    pictures("{name}/indoors/{stem}.png")
    pictures("{name}/outdoors/{stem}.png")


def numbered_folders_with_groups():
    for name, stem in FILES:
        save_image(f"data/{2 if name == 'dark' else 10}/{stem}.png", picture(name))
    table("about.csv", "file,patient", "{stem},{third}")
    return {"group_column": "patient"}


def archive():
    pictures("photos/{name}/{stem}.png")
    shutil.make_archive("data/photos", "zip", "data/photos")
    shutil.rmtree("data/photos")


def workbook(file, sheets):
    """With only the parts that a reader needs. A number is stored as one, and all else as text."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    def links(kind, targets):
        own = (f'<Relationship Id="r{n}" Type="{office}/{kind}" Target="{x}"/>' for n, x in targets)
        start = f'<Relationships xmlns="{home}/package/2006/relationships">'
        return f"{start}{''.join(own)}</Relationships>"

    home = "http://schemas.openxmlformats.org"
    office, main = f"{home}/officeDocument/2006/relationships", f"{home}/spreadsheetml/2006/main"
    tabs = (f'<sheet name="{x}" sheetId="{n + 1}" r:id="r{n}"/>' for n, x in enumerate(sheets))
    parts = {
        "_rels/.rels": links("officeDocument", [(0, "xl/workbook.xml")]),
        "xl/_rels/workbook.xml.rels": links("worksheet", enumerate(f"{x}.xml" for x in sheets)),
        "xl/workbook.xml": f'<workbook xmlns="{main}" xmlns:r="{office}"><sheets>{"".join(tabs)}'
        "</sheets></workbook>",
    }
    for name, rows in sheets.items():
        cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/{name}.xml"] = (
            f'<worksheet xmlns="{main}"><sheetData>{cells}</sheetData></worksheet>'
        )
    with zipfile.ZipFile(file, "w") as book:
        for name, text in parts.items():
            book.writestr(name, text)
