"""The manual's commands, code and links."""

import csv
import functools
import json
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from sklearn.datasets import load_sample_image

from polynas_cli import app
from search.space.space import Space
from tests.helpers import POLYNAS, ROOT, running, save_image, wait_for, write
from tests.search.harness import answers, free_port

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASE = ROOT / "tests/compatibility/manual"  # the examples in the last release's manual


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def versions(name):
    """Today's page, and the last release's if its examples are others."""
    pages = (RELEASE / name, ROOT / name)
    return list({tuple(blocks(page, "(?:sh|python|yaml)")): page for page in pages}.values())


def named(page):
    return str(page.relative_to(ROOT))


def commands(block):
    lines = block.replace("\\\n", " ").replace("python -m search.run", "polynas run").splitlines()
    ours = (part.strip() for line in lines for part in line.split("&&"))
    return [shlex.split(x, comments=True)[1:] for x in ours if x.startswith("polynas ")]


@pytest.mark.parametrize("page", [*PAGES, *sorted(RELEASE.rglob("*.md"))], ids=named)
def test_every_command_exists_with_its_flags_and_has_all_that_it_needs(page):
    for words in (each for block in blocks(page, "sh") for each in commands(block)):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)  # parses them, and runs nothing


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


@pytest.mark.slow
def test_the_readme_opens_on_a_prediction_and_an_encrypted_one(cli):
    Image.fromarray(load_sample_image("china.jpg")).save("cat.jpg")
    port = str(free_port())
    opening = "".join(blocks(ROOT / "README.md", "sh")[:2]).replace("8765", port)
    plain, compiling, serving, encrypted = commands(opening)
    assert cli(*plain).code == cli(*compiling).code == 0
    with running([POLYNAS, *serving, "--port", port, "--memory", "5GiB"]):
        wait_for(functools.partial(answers, "127.0.0.1", int(port)))
        [found] = json.loads(cli(*encrypted, "--json").out)
    [expected] = json.loads(cli("predict", "polynas-he", "cat.jpg", "--json").out)
    assert found["class"] == expected["class"] is not None
    assert found["probability"] == pytest.approx(expected["probability"], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("page", versions("README.md"), ids=named)
def test_the_readmes_tour_and_the_onnx_example(page, cli, capsys, in_process):
    random = np.random.default_rng(0)
    for name, colour in (("cats", (200, 120, 40)), ("dogs", (60, 90, 160))):
        for number in range(1, 21):
            pixels = random.normal(colour, 40, (40, 48, 3)).clip(0, 255).astype(np.uint8)
            Path("photos", name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(f"photos/{name}/{number}.jpg")
    tour = [each for each in blocks(page, "sh") if "runs/photos" in each]
    said = ""
    with ExitStack() as servers:
        port = str(free_port())
        for words in commands("".join(tour).replace("8765", port)):
            if "serve" in words[:2]:
                own = port if words[0] == "he" else str(free_port())
                command = [POLYNAS, *words, "--port", own]
                servers.enter_context(running(command))
                wait_for(functools.partial(answers, "127.0.0.1", int(own)))
            elif words[0] != "ui":  # it serves until it is stopped
                done = cli(*words)
                assert done.code == 0, words
                said += done.out
    assert "cats" in done.out  # decrypted
    for line in (
        "Budget: 4 trials and 1 baseline",
        "continuing after 5 finished trials",
        "Chosen: data.folds=5",
        "Retrain and test   polynas finalize runs/photos",
        "Training 1 model and 1 baseline",
    ):
        assert line in said
    assert "Failed to fetch" not in Path("runs/photos/search.log").read_text()
    save_image("photo.jpg", (90, 90, 90))
    [expected] = cli("predict", "winner", "photo.jpg", "--csv").out.splitlines()[1:]
    # Only today's, since the changelog gives the step from the last release's.
    Path("example.py").write_text(*blocks(ROOT / "docs/export.md", "python"))
    runpy.run_path("example.py")
    assert capsys.readouterr().out.strip() == expected.split(",")[1]


@pytest.mark.slow
@pytest.mark.parametrize("page", versions("docs/search.md"), ids=named)
def test_the_python_example_searches_the_quickstart(page, capsys, in_process):
    Path("example.py").write_text(*blocks(page, "python"))
    assert runpy.run_path("example.py")["result"].front.val_accuracy[0] > 0.8
    assert "Costs(params=" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("page", versions("docs/own-code.md"), ids=named)
def test_a_block_from_the_manual_is_searched_exported_and_encrypted(page, cli, in_process):
    for text in (*blocks(page, "python"), blocks(page, "yaml")[0]):
        Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
    for words in commands(*blocks(page, "sh")):
        done = cli(*words)
        assert done.code == 0, done.err
    assert re.search(r"agreement +1\n", done.out)
    rows = list(csv.DictReader(Path("runs/blocks/trials.csv").read_text().splitlines()))
    assert [(x["model.decomposition"], x["model.decomposition.shrink"]) for x in rows] == [
        ("ncp", ""),
        ("ccp", ""),
        ("my_blocks:Gated", "2"),
        ("my_blocks:Gated", "4"),
    ]
    assert all(float(row["val_accuracy"]) > 0.9 for row in rows)
    assert "my_blocks:Gated. If you trust" in " ".join(cli("describe", "gated").err.split())
    assert cli("check", write("network.yaml", blocks(page, "yaml")[1])).code == 0


@pytest.mark.parametrize("page", versions("docs/spaces.md"), ids=named)
def test_the_example_spaces_are_valid(page):
    for text in blocks(page, "yaml"):
        assert Space.load(write("space.yaml", text)).size > 1


@pytest.mark.parametrize("page", versions("docs/encryption.md"), ids=named)
def test_the_python_example_encrypts_a_module(page):
    runpy.run_path(str(write("example.py", *blocks(page, "python"))))
    assert list(Path().glob("*/secret.key"))


def test_ci_pins_every_dependency_and_its_lower_bound_is_that_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().lower().splitlines()
    pins = dict(line.replace("_", "-").split("==") for line in lines if line[0] != "#")
    extras = project["optional-dependencies"]
    for requirement in [*project["dependencies"], *extras["cluster"], *extras["he"]]:
        name, bound = re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement).groups()
        # These two go back to what GPU images carry.
        assert f"{pins[name]}.".startswith(f"{bound}.") or name in ("torch", "torchvision")


def test_what_we_patch_has_an_upper_bound_and_every_install_is_ours_and_pinned():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    bounded = {re.match(r"\w+", each)[0] for each in needs if ",<" in each}
    assert bounded >= {"ray", "optuna", "mlflow", "torch", "deepspeed"}
    sources = (
        x
        for name in ("polynas", "polynas_cli", "workers", "search")
        for x in (ROOT / name).rglob("*.py")
    )
    for file in (*PAGES, *sources):
        assert not re.search(r"pip install \W?polynas", file.read_text()), file  # not ours on PyPI
    for file in (PAGES[0], ROOT / "cluster/setup.sh"):
        installs = re.findall(r"pip install.*", file.read_text())
        assert installs and all("constraints.txt" in each for each in installs)


@pytest.mark.slow
def test_the_wheel_has_all_that_the_commands_read():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()],
        cwd=ROOT,
        check=True,
    )
    [wheel] = Path().glob("*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    for folder in ("polynas", "polynas_cli", "workers", "search"):
        files = (x for x in (ROOT / folder).rglob("*.*") if x.suffix != ".pyc")
        assert all(Path("site", x.relative_to(ROOT)).exists() for x in files)
    script = "import sys; sys.path.insert(0, 'site'); from polynas_cli import main; main()"
    save_image("cat.jpg")
    for words, said in (
        ("check spaces/degree.yaml", "shipped with polynas"),
        ("predict polynas-cifar10 cat.jpg", "cat.jpg"),
        ("init mine", "Copied"),
    ):
        done = subprocess.run(
            [sys.executable, "-c", script, *words.split()], capture_output=True, text=True
        )
        assert said in done.stdout, done.stderr
    for name in ("spaces/rpoly.yaml", "constraints.txt"):
        assert Path("mine", name).read_text() == (ROOT / name).read_text()
