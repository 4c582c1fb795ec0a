"""What the pages conclude, and whether what they offer works."""

import dataclasses
import json
import random
import shlex
from pathlib import Path

import pytest

from benchmarks.pretend import feasible_draw, pretend_search
from search.report.comparison import Comparison
from search.report.data import ReportData
from search.report.summary import summarise
from search.report.writer import write_report
from search.space.space import Space
from search.study.folder import RunFolder
from search.study.stored import Sizes, read_run
from search.tracking.client import connect
from tests.helpers import save_image, write
from tests.search.browser import chromium, console_errors, texts
from tests.search.harness import free_port, mlflow_server, table
from tests.search.report.test_report import final, trained

MODEL = {"blocks": 1, "widths": [{"values": [4, 8, 12]}], "phi": {"values": ["batch", "none"]}}
TREE = {"data": "digits", "model": MODEL, "train": {"epochs": 1, "lr": 0.01}}
SIZES = Sizes({"val": 2000, "test": 2000}, (1000, 1000))


@pytest.fixture(scope="module")
def space():
    return Space.load(TREE)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def records_of(space, *rows):
    """Each row is a size and an accuracy, and perhaps a baseline's name."""
    draw = feasible_draw(space, random.Random(0))
    return [
        trained(
            n,
            dataclasses.replace(draw, baseline=next(iter(name), None)),
            x,
            params=size,
            flops=size,
        )
        for n, (size, x, *name) in enumerate(rows)
    ]


def compared(space, **searches):
    pretend_search(space, folder := RunFolder.at("any"), 0)
    run = read_run(folder)._replace(sizes=SIZES)
    return Comparison.of(
        {k: run._replace(records=records_of(space, *x)) for k, x in searches.items()}
    )


def show(browser, data, width=1400):
    (folder := RunFolder.at("page")).path.mkdir(exist_ok=True)
    write_report(data, folder)
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get(folder.report.as_uri())


def test_a_search_gets_no_credit_for_its_baseline_nor_for_one_cheap_failure(space):
    found = compared(
        space,
        lucky=[(10, 0.507), (4000, 0.831), (9000, 0.986, "paper")],
        better=[(1000, 0.88), (2000, 0.86), (4000, 0.9)],
    )
    lucky, better = found.rows()
    assert "83.1%" in lucky
    assert float(lucky[-2]) < float(better[-2])
    assert found.verdict() == [
        "better is the better search.",
        "With a budget of 10 parameters, only lucky has a model, which scores up to 50.7%.",
        "With a budget of 1k to 4k parameters, better leads by up to 37.3 points.",
    ]


def test_a_comparison_says_where_each_leads_or_that_neither_does(space):
    mixed = compared(space, a=[(10, 0.7), (99, 0.8)], b=[(10, 0.6), (99, 0.9)]).verdict()
    assert mixed[0] == "It depends on the size: a and b each lead somewhere."
    assert "beyond the noise" in compared(space, a=[(10, 0.7)], b=[(10, 0.705)]).verdict()[0]


def test_a_range_is_a_value_that_differs():
    for name, rate in (("a", 0.01), ("b", {"min": 0.01, "max": 0.1})):
        pretend_search(Space.load(TREE | {"train": {"lr": rate}}), RunFolder.at(name), 0)
    found = Comparison.of({name: read_run(RunFolder.at(name)) for name in "ab"})
    assert found.differences() == [["train.lr", "0.01", '{"min": 0.01, "max": 0.1}']]


@pytest.mark.slow
class TestInABrowser:
    def test_a_tie_is_noise_and_both_dots_show(self, browser, space):
        show(
            browser,
            ReportData(space.to_tree(), 10, records_of(space, (9, 0.9), (9, 0.9)), (), SIZES),
        )
        assert "Its tie with trial 1 is within the noise" in texts(browser, ".evidence")[0]
        dots = browser.find_elements("css selector", "#all .chart:first-child .point")
        assert dots[0].size["width"] > dots[1].size["width"] + 4
        hovers = browser.execute_script("return document.querySelector('.chart').data[1].text")
        assert "In the same place: trial 0" in hovers[1]

    def test_a_finalized_model_off_the_front_is_named_and_listed(self, browser, space):
        records = records_of(space, (10, 0.9), *((20 + n, 0.8 - n / 1000) for n in range(30)))
        finals = [final(0, records[0], 0.85, 0), final(1, records[7], 0.95, 0)]
        show(browser, ReportData(space.to_tree(), 10, records, finals, SIZES))
        assert texts(browser, "#all tbody td:first-child") == ["0", "7"]
        assert "trial 7" in texts(browser, "#all .annotation-text")
        assert "trial 7 tests best, at 95.0%. It is off the front" in " ".join(
            texts(browser, ".claims li")
        )

    @pytest.mark.parametrize("width", [390, 640])
    def test_a_grid_is_listed_whole_and_fits_a_narrow_screen(self, browser, width):
        model = MODEL | {"pool": {"values": ["max", "avg"]}, "widths": [{"min": 4, "max": 9}, 8]}
        grid = Space.load(TREE | {"model": model, "search": {"sampler": "grid"}})
        pretend_search(grid, folder := RunFolder.at("run"), 40)
        show(browser, data := ReportData.of(read_run(folder)), width)
        complete = sum(each.status == "complete" for each in data.records)
        assert len(texts(browser, "#all tbody tr")) == complete > len(data.front)
        rows = browser.find_elements("css selector", "#all tr, #effects tr")
        assert max(each.size["height"] for each in rows) < 80
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert console_errors(browser) == []


def test_a_thousand_readings_leave_the_table_short(space):
    rng = random.Random(0)
    rows = (
        (size := rng.randrange(10, 9999), 0.8 + size / 1e5 + rng.gauss(0, 0.01))
        for _ in range(1000)
    )
    data = ReportData(space.to_tree(), 10, records_of(space, *rows), (), SIZES)
    assert len(data.tabulated) == len(data.front) < 40
    assert summarise(data)[0].sentence.startswith("Trial")


@pytest.mark.slow
def test_every_command_runs_and_mlflow_has_the_models_and_the_latest_report(cli, in_process):
    import mlflow

    write("space.yaml", json.dumps(TREE | {"train": {"epochs": 1, "recipe": "fast"}}))
    save_image("digit.png")
    with mlflow_server(port := free_port()):
        server = ("--mlflow", uri := f"http://127.0.0.1:{port}")
        assert cli("run", "--space", "space.yaml", "--out", "my run", *server).code == 0
        Path("run").symlink_to("my run")
        client = connect(uri)
        experiment = client.get_experiment_by_name("space").experiment_id
        runs = {x.data.tags.get("trial"): x for x in client.search_runs([experiment])}
        front = next(row["trial"] for row in table() if row["on_front"] == "true")
        before = mlflow.get_tracking_uri()
        mlflow.set_tracking_uri(uri)
        try:
            model = mlflow.pyfunc.load_model(runs[front].data.tags["model"])
        finally:
            mlflow.set_tracking_uri(before)
        [plain] = json.loads(cli("predict", f"run/models/{front}", "digit.png", "--json").out)
        assert model.predict([Path("digit.png").read_bytes()])[0]["class"] == plain["class"]

        page = Path("run/report.html").read_text()
        offered = json.loads(page.partition('id="trials">')[2].partition("</script>")[0])
        assert {k: x["command"] for k, x in offered.items()} == {
            k: x.data.tags["command"] for k, x in runs.items() if k
        }
        dropped = next(k for k, x in offered.items() if "finalize" in x["command"])
        for line in (offered[front]["command"], *offered[dropped]["command"].split(" && ")):
            words = shlex.split(line)[1:]
            assert cli(*words, *server * (words[0] == "finalize")).code == 0, line
        assert Path(f"trial-{dropped}.onnx").exists()
        latest = client.download_artifacts(runs[None].info.run_id, "report.html", ".")
        assert "Finalized here" in Path(latest).read_text()


@pytest.mark.slow
def test_verdicts_are_printed_and_any_key_can_be_ablated(cli, in_process):
    train = {"epochs": 1, "recipe": "fast", "seed": {"values": [0, 1]}}
    write("space.yaml", json.dumps(TREE | {"train": train, "search": {"sampler": "grid"}}))
    said = cli("run", "--space", "space.yaml", "--out", "run").out
    assert "batch → none" in said.partition("What each choice is worth")[2]
    done = cli("ablate", "run", "--key", "model.block_degree=2,3,4", "--seeds", 1)
    assert [f"model.block_degree: → {x}" in done.out for x in (2, 3, 4)] == [False, True, True]
    for key, complaint in (("model.degree=3", "unknown key"), ("data.fit=crop", "only keys of")):
        refused = cli("ablate", "run", "--key", key)
        assert (refused.code, complaint in refused.err or "is a key of" in refused.err) == (2, True)


def test_train_speaks_within_its_first_epoch(cli, monkeypatch):
    monkeypatch.setattr("polynas_cli.epochs._SECONDS_BEFORE_A_WORD", 0)
    write("net.yaml", json.dumps(TREE | {"model": {"blocks": 1, "widths": [4]}}))
    said = cli("train", "net.yaml").out
    assert said.index("epoch 1/1: 5%, about") < said.index("loss")
