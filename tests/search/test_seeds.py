"""A real grid over seeds: every view against a calculation by hand from trials.csv."""

import csv
import json
import re
import shutil
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

import search
from search.report import latex
from search.report.data import ReportData
from search.report.summary import summarise
from search.report.tables import front_table, summary_csv
from search.space.space import Space
from search.study.records import Record
from tests.helpers import write
from tests.search.harness import mlflow_runs, table

NAME = "50%_a&b #1 {x} ~^\\ [猫] é ж 🙂 $"
SPACE = {
    "name": NAME,
    "data": {"name": "digits", "train_per_class": 20},
    "model": {"blocks": 1, "widths": [8], "phi": {"values": ["batch", "instance", "ibn"]}},
    "train": {"epochs": 2, "batch_size": 16, "seed": {"values": [0, 1, 2]}},
    "objectives": ["val_f1"],
    "search": {"sampler": "grid"},
}


def rows_of(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def assert_compiles(*files):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    inputs = "".join(rf"\input{{{each}}}" for each in files)
    for packages in ("booktabs", "booktabs,graphicx"):  # the second also reads the captions back
        write(
            "all.tex",
            rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{inputs}\listoftables\end{{document}}",
        )
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "all.tex"], capture_output=True, stdin=subprocess.DEVNULL
        )
        assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout.decode(errors="replace")


@pytest.mark.slow
def test_every_view_pools_seeds(cli, capsys, in_process):
    result = search.run_search(SPACE, out="run", gpus=0)
    said, scores = capsys.readouterr().out, defaultdict(list)
    for row in table():
        scores[row["model.phi"]].append(float(row["val_f1"]))
    by_hand = {phi: (statistics.mean(x), statistics.stdev(x)) for phi, x in scores.items()}
    best = max(by_hand, key=by_hand.get)
    shown = {phi: f"{100 * mean:.1f} ± {sd:.1%}" for phi, (mean, sd) in by_hand.items()}

    summary = rows_of("run/summary.csv")
    assert {x["model.phi"]: (float(x["mean"]), float(x["sd"])) for x in summary} == by_hand
    assert {x["seeds"] for x in summary} == {"3"}
    assert [x["model.phi"] for x in table() if x["on_front"] == "true"] == [best] * 3
    assert result.front[["model.phi", "val_f1"]].values.tolist() == [[best, by_hand[best][0]]]
    assert shown[best] in said and shown[best] in Path("run/report.html").read_text()
    for file, listed in (("front.tex", [best]), ("summary.tex", list(by_hand))):
        lines = [x for x in Path("run", file).read_text().splitlines() if re.match(r"\d+ &", x)]
        assert [x.split(" & ")[2:5] for x in lines] == [
            [x, "3", latex.escaped(shown[x])] for x in listed
        ]
    for run, row in zip(mlflow_runs()[2], table(), strict=True):
        assert (run.data.metrics["mean"], run.data.metrics["sd"]) == by_hand[row["model.phi"]]
    assert b"/Type3" not in Path("run/front.pdf").read_bytes()

    code, out, _ = cli("export", "run", "--out", "winner")
    assert code == 0 and f"{shown[best]} validation macro F1" in out
    assert json.loads(Path("winner/config.json").read_text())["config"]["model"]["phi"] == [best]
    twin = [x["trial"] for x in table() if x["model.phi"] == best][-1]
    assert (
        cli("finalize", "run", "--models", 3, "--trial", twin, "--epochs", 2, "--seeds", 2).code
        == 0
    )
    [final] = rows_of("run/final.csv")
    assert final["seeds"] == "2" and 0 < float(final["test_f1"]) < 1

    out = cli("export", "run", "--trial", twin, "--out", "twin").out
    assert shown[best] in out and "Weights: from finalize" in out
    Path("run/final/models/0/config.json").unlink()
    assert "models/0 is missing or damaged" in cli("export", "run", "--out", "second").out
    other = next(x["trial"] for x in table() if x["model.phi"] != best)
    assert cli("finalize", "run", "--trial", other, "--epochs", 3, "--seeds", 1).code == 0
    assert rows_of("run/final.csv")[1:] == [final]
    assert "(2 seeds of 2 epochs)" in Path("run/summary.tex").read_text()

    code, out, _ = cli("ablate", "run", "--seeds", 2)
    changes, trials = (
        rows_of(next(Path("run").glob(f"ablation-*/{x}.csv"))) for x in ("ablation", "trials")
    )
    assert [x["change"] for x in changes] == [
        "none",
        *(f"model.phi: {best} → {x}" for x in by_hand if x != best),
    ]
    for row in changes:
        own = [float(x["val_f1"]) for x in trials if x["change"] == row["change"]]
        assert (float(row["mean"]), float(row["sd"])) == (
            statistics.mean(own),
            statistics.stdev(own),
        )
        assert float(row["difference"] or 0) == pytest.approx(
            float(row["mean"]) - float(changes[0]["mean"])
        )
    assert "Did you mean 'model.phi'" in cli("ablate", "run", "--key", "model.fi").err
    assert {x["train.seed"] for x in trials} == {"3", "4"}
    assert_compiles(*Path("run").rglob("*.tex"))


def test_any_letters_and_any_length_compile():
    letters = "".join(map(chr, [*range(1, 0x250), *range(0x370, 0x460), 0x2013, 0x2082, 0x1F642]))
    rows = [[f"[{letters[start : start + 9]}", "*"] for start in range(0, len(letters), 9)]
    write("a.tex", latex.table(NAME, ["*", "[b]"], "ll", [rows * 25]))
    assert_compiles("a.tex")


def test_a_wide_table_shrinks_to_the_page():
    write("a.tex", latex.table("Wide", ["heading"] * 20, "l" * 20, [[["cell"] * 20]]))
    assert "Overfull" not in assert_compiles("a.tex")


def test_seeds_that_diverged_are_counted_beside_the_mean():
    space = Space.load(SPACE | {"objectives": ["val_accuracy"]})
    history = ({"epoch": 1, "val_accuracy": 0.9, "seconds": 1, "time": 1},)
    records = [
        Record(n, space.completed(space.candidate_at(point)), 0, {}, status, history)
        for n, status in enumerate(("diverged", "complete", "diverged"))
        for point in [space.lowest_point({"train.seed": str(n)})]
    ]
    data = ReportData(space.document.tree, 10, records)
    assert "& 1 of 3 &" in front_table(data)
    assert next(csv.DictReader(summary_csv(data).splitlines()))["broken_seeds"] == "2"
    assert "2 seeds that diverged" in summarise(data)[0].evidence
