import codecs
from pathlib import Path

import pytest

from polynas import InputError
from polynas.config.document import Document
from tests.helpers import write

TEXT = "name: café\ntrain:\n  lr: 1e-4\n"


@pytest.mark.parametrize(
    "raw",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        '{"name": "café",\n"train": {\n"lr": 1e-4}}'.encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(raw):
    Path("a.yaml").write_bytes(raw)
    document = Document.read(Path("a.yaml"))
    assert document.tree == {"name": "café", "train": {"lr": 1e-4}}
    assert document.where(("train", "lr")) == "a.yaml:3"


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le", "utf-32"])
def test_no_encoding_is_guessed(encoding):
    Path("a.yaml").write_text("name: żółw\ntrain: {lr: 0.1}\n", encoding)
    with pytest.raises(InputError, match=r"a.yaml is not in the encoding utf-8.*Save it as UTF-8"):
        Document.read(Path("a.yaml"))


@pytest.mark.parametrize("tag", ["!!pairs [a: 1]", "!!omap [a: 1]", "!!set {a}", "!!binary aGk="])
def test_a_tag_is_a_wrong_value_like_any_other(cli, tag):
    code, _, error = cli("check", write("a.yaml", f"data: digits\nmodel: {{blocks: {tag}}}"))
    assert (code, error[:15]) == (2, "Error: a.yaml:2")


def test_anchors_and_merges_are_copies():
    document = Document.read(write("a.yaml", "a: &x {k: 1}\nb: *x\nc: {<<: *x, j: 2}\n"))
    document.assign_all(["a.k=5"])
    assert document.tree == {"a": {"k": 5}, "b": {"k": 1}, "c": {"k": 1, "j": 2}}


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2\n", r"a.yaml:2: .*duplicate key"),
        ("a:\n\tb: 1\n", r"a.yaml:2: .*tabs"),
        ("```yaml\na: 1\n```\n", r"a.yaml:1: remove the ``` lines"),
        ('{\n// note\n"a": 1}', "A comment starts with #"),
        ("a: [1\n", r"a.yaml:2"),
        ("", "expected keys and values"),
        ("a: " + "[" * 50 + "]" * 50, "levels"),
        (BOMB, "too large"),
        ("#" * 300_000, "larger than the limit"),
    ],
    ids=["duplicate", "tab", "fence", "comment", "unclosed", "empty", "deep", "aliases", "long"],
)
def test_a_bad_file_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        Document.read(write("a.yaml", text))


def test_set_reaches_items_new_sections_and_every_alternative():
    document = Document.of({"model": {"values": [{"blocks": [1, 1]}, {"blocks": [2, 2]}]}}, "x")
    document.assign_all(["model.blocks.1=3", "train.lr={min: 0.1, max: 0.2}"])
    assert document.tree == {
        "model": {"values": [{"blocks": [1, 3]}, {"blocks": [2, 3]}]},
        "train": {"lr": {"min": 0.1, "max": 0.2}},
    }
    assert document.where(("train", "lr", "min")).startswith("--set train.lr")


@pytest.mark.parametrize("flag", ["epochs", "=1", "a.b=1", "list.5=1", "a=[1"])
def test_a_bad_set_flag_is_quoted(flag):
    with pytest.raises(InputError, match=r"^--set "):
        Document.of({"a": 1, "list": [1]}, "x").assign_all([flag])
