"""Reports of made-up trials, in a real database and a real browser."""

import dataclasses
import random
import time
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains

from benchmarks.pretend import feasible_draw, pretend_search
from search.report import writer
from search.report.data import ReportData
from search.report.divergence import where_trials_diverge
from search.report.effects import effects_of
from search.report.latex import escaped
from search.report.picture import front_figure
from search.report.progress import hypervolume_by_compute
from search.report.summary import summarise
from search.report.tables import front_table
from search.space.candidate import SOURCE
from search.space.space import Space
from search.study.finalized import finalized_by_trial
from search.study.folder import RunFolder
from search.study.records import Record
from search.study.stored import Sizes, read_run
from tests.helpers import wait_for
from tests.search.browser import chromium, console_errors, texts

NAME = "</script><script>fail()</script> 50%_a&b"
TREE = {
    "name": NAME,
    "model": {
        "blocks": 1,
        "widths": [{"values": [4, 8, 16, 32]}],
        "phi": {"values": ["batch", "instance"]},
    },
    "train": {"epochs": 3, "lr": {"min": 0.02, "max": 0.3}},
    "baselines": [{"name": "<b>=1+1</b>", "model": {"blocks": 1, "widths": [24]}}],
}


@pytest.fixture(scope="module")
def space():
    return Space.load(TREE)


def trained(number, candidate, accuracy, epochs=3, status="complete", **costs):
    config = dataclasses.replace(
        candidate.config, train=candidate.config.train.changed(epochs=epochs)
    )
    costs = dataclasses.replace(candidate.costs, **costs)
    history = ({"epoch": epochs, "val_accuracy": accuracy, "seconds": 10, "time": number},)
    changed = dataclasses.replace(candidate, config=config, costs=costs)
    return Record(number, changed, 0, {}, status, history)


def final(number, source, accuracy, seed, epochs=9):
    config = source.candidate.config
    config = dataclasses.replace(config, train=config.train.changed(seed=seed, epochs=epochs))
    candidate = dataclasses.replace(
        source.candidate, config=config, searched={SOURCE: source.number}
    )
    return Record(number, candidate, 0, {}, "complete", tested={"test_accuracy": accuracy})


@pytest.fixture
def story(space):
    """A baseline, a cheaper match, a far cheaper near miss, and one that trained for longer."""
    draw = feasible_draw(space, random.Random(0))
    baseline = dataclasses.replace(space.baselines[0], baseline="paper")
    records = [
        trained(0, baseline, 0.9, params=3100, flops=8000),
        trained(1, draw, 0.9, params=1000, flops=4000),
        trained(2, draw, 0.899, params=100, flops=400),
        trained(3, draw, 0.95, epochs=30, params=500, flops=5000),
    ]
    return ReportData(space.to_tree(), 10, records)


def test_the_answer_compares_only_like_with_like(story):
    assert summarise(story)[0].sentence == (
        "Trial 1 matches paper with 3.1× fewer parameters and 2.0× fewer FLOPs."
    )
    without_it = dataclasses.replace(story, records=[x for x in story.records if x.number != 1])
    assert (
        summarise(without_it)[0].sentence == "No trial matches paper yet; trial 2 is the nearest."
    )


def test_the_answer_looks_beyond_the_front_and_owns_up_to_constraints(story):
    for_accuracy = dataclasses.replace(story, space=story.space | {"objectives": ["val_accuracy"]})
    assert summarise(for_accuracy)[0] == summarise(story)[0]
    small = dataclasses.replace(
        story, space=story.space | {"constraints": {"params": {"max": 200}}}
    )
    assert "Trial 2 is the most accurate within the constraints" in summarise(small)[1].sentence


def test_a_saving_never_hides_a_loss(story):
    heavy = trained(1, story.records[1].candidate, 0.91, params=1000, flops=16000)
    claim = summarise(dataclasses.replace(story, records=[story.records[0], heavy]))[0]
    assert claim.sentence.endswith("3.1× fewer parameters, but 2.0× the FLOPs.")


def test_test_accuracy_is_quoted_and_chooses_nothing(story):
    baseline, match, near_miss, _ = story.records
    runs = [(baseline, 0.92), (baseline, 0.94), (match, 0.8), (match, 0.82), (near_miss, 0.99)]
    finals = [final(n, source, x, seed=n % 2) for n, (source, x) in enumerate(runs)]
    finals.append(final(5, match, 0.1, seed=0, epochs=1))  # a later, shorter trial run
    assert finalized_by_trial(finals)[1].score[0] == pytest.approx(0.81)
    sentence, evidence = summarise(dataclasses.replace(story, finals=finals))[0]
    assert sentence == "Finalized, trial 1 tests at 81.0 ± 1.4% and paper at 93.0 ± 1.4%."
    assert evidence.startswith("It has 3.1× fewer parameters and 2.0× fewer FLOPs.")


def test_hypervolume_counts_all_compute_and_only_complete_trials(space, story):
    draw = story.records[1].candidate
    records = [
        trained(0, draw, 0.5, params=10, flops=10),
        trained(1, draw, 0.99, status="stopped", params=10, flops=10),
        trained(2, draw, 0.75, params=1000, flops=10),
    ]
    seconds, volumes = zip(
        *hypervolume_by_compute(ReportData(story.space, 10, records)), strict=True
    )
    assert seconds == (10, 30, 30)
    assert volumes == pytest.approx([0.5, 0.5 + 0.25 / 11, 0.5 + 0.25 / 11])


def test_the_key_that_matters_and_the_cause_of_divergence_are_found(space):
    rng = random.Random(0)
    draws = [feasible_draw(space, rng) for _ in range(60)]
    records = [
        trained(n, x, 0.6 + 0.2 * (x.searched["model.phi"] == "batch") + rng.gauss(0, 0.01))
        for n, x in enumerate(draws)
    ]
    [found] = [x for x in effects_of(records, space.goals) if x.verdict != "within the noise"]
    assert (found.key, abs(found.size)) == ("model.phi", pytest.approx(0.2, abs=0.01))
    records = [
        dataclasses.replace(x, status="diverged") if x.candidate.config.train.lr > 0.2 else x
        for x in records
    ]
    first = where_trials_diverge(records)[0]
    assert first.text.startswith("train.lr ≥ 0.2")
    assert first.diverged == first.trials > 10


def test_a_familys_own_key_is_judged_among_its_trials():
    model = {"family": {"values": ["polynet", "polynext"]}, "widths": [8], "cells": 1, "stacks": 1}
    model |= {"alpha": {"min": 0, "max": 1}, "mlp_ratio": {"min": 1, "max": 3}}
    space, rng = Space.load({"data": "digits", "model": model}), random.Random(0)
    records = []
    for number in range(80):
        keys_drawn = (draw := feasible_draw(space, rng)).searched
        accuracy = 0.2 + 0.1 * keys_drawn.get("model.mlp_ratio", 6) + rng.gauss(0, 0.01)
        records.append(trained(number, draw, accuracy))
    found = {each.key: each for each in effects_of(records, space.goals)}
    assert list(found) == ["model.family", "model.mlp_ratio", "model.alpha"]
    ratio = found["model.mlp_ratio"]
    assert ratio.low < 0.1 * (float(ratio.end) - float(ratio.start)) < ratio.high
    assert ratio.trials + found["model.alpha"].trials == 80
    assert found["model.alpha"].verdict == "within the noise"
    records = [
        dataclasses.replace(x, status="diverged") if "model.alpha" in x.candidate.searched else x
        for x in records
    ]
    assert [x.text for x in where_trials_diverge(records)] == ["model.family = polynet"]


def test_names_stay_text_in_latex(story):
    assert escaped(r"50%_a&b \input{x}") == r"50\%\_a\&b \textbackslash{}input\{x\}"
    table = front_table(story)
    assert r"\textless{}/script\textgreater{} 50\%\_a\&b, and" in table
    assert r"& 90.0\% & 3.1k & 8k \\" in table.partition("0 & paper &")[2]


def test_a_running_search_keeps_its_report_current(story, monkeypatch):
    monkeypatch.setattr(writer, "_SECONDS_BETWEEN_WRITES", 0.01)
    folder, published = RunFolder.at("run"), []
    reporter = writer.Reporter(folder, published.append)
    with reporter.until_ended():
        reporter.show(dataclasses.replace(story, records=story.records[:1]))
        wait_for(lambda: published)
        assert "paper is the most accurate" in folder.report.read_text()
        reporter.show(dataclasses.replace(story, records=story.records))
    assert "Trial 1 matches paper" in folder.report.read_text()
    assert folder.front("pdf").read_bytes().startswith(b"%PDF")


def test_a_report_needs_a_run_folder(cli):
    assert cli("report", "absent")[::2] == (2, f"Error: {Path.cwd()}/absent is not a run folder.\n")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.mark.slow
class TestInABrowser:
    def show(self, browser, cli, space, trials):
        pretend_search(space, RunFolder.at("my run"), trials)
        assert cli("report", "my run").code == 0
        browser.get(Path("my run/report.html").resolve().as_uri())

    def test_the_front_can_be_read_sorted_filtered_and_exported(self, browser, cli, space):
        self.show(browser, cli, space, 80)
        run = read_run(RunFolder.at("my run"))
        findings = ReportData(run.document.tree, 10, run.records)
        assert texts(browser, "header strong") == [NAME]
        assert "<b>=1+1</b>" in texts(browser, "#all h1")[0]
        front = texts(browser, "#all .on-front td:first-child")
        assert front == [str(each.number) for each in findings.front]
        assert len(texts(browser, "#all .legend label")) == 5  # all kinds but the finalized
        assert (
            "train.lr ≥"
            in browser.find_element("css selector", "meter").find_element("xpath", "../..").text
        )

        browser.find_elements("css selector", "#all th")[2].click()
        by_size = sorted(findings.listed, key=lambda each: each.candidate.costs.params)
        assert texts(browser, "#all td:first-child") == [str(each.number) for each in by_size]

        diamond = browser.find_elements("css selector", "#all .chart:first-child .point")[-1]
        ActionChains(browser).move_to_element(diamond).perform()
        wait_for(lambda: texts(browser, ".hovertext"), 20)
        assert texts(browser, ".hovertext")[0].startswith("<b>=1+1</b>ncp, 1×24")
        time.sleep(0.5)  # or plotly takes the move for part of a drag
        ActionChains(browser).click().perform()
        wait_for(lambda: texts(browser, "#command") != [""], 20)
        assert texts(browser, "#command") == [
            "polynas finalize 'my run' --trial 0 --seeds 1 --epochs 3 && "  # it has no weights
            "polynas export 'my run' --trial 0 --format onnx --out trial-0.onnx"
        ]

        browser.find_element("id", "he-only").click()
        encryptable = texts(browser, "#he .on-front td:first-child")
        assert encryptable == [str(each.number) for each in findings.encryptable().front] != front
        assert browser.find_elements("css selector", "#he .point")
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert console_errors(browser) == []

    @pytest.mark.parametrize(
        ("changes", "trials", "headline", "charts"),
        [
            ({"baselines": []}, 0, "No trial is complete yet.", 0),
            ({"baselines": [], "train": {"lr": 1}}, 3, "No trial is complete yet.", 0),
            ({"baselines": [], "train": {"epochs": 1}}, 1, "Trial 0 is the most accurate", 6),
            ({"objectives": ["val_accuracy"]}, 5, "<b>=1+1</b>", 6),
            ({"objectives": ["val_accuracy", "log2_degree"]}, 5, "<b>=1+1</b>", 3),
        ],
        ids=["no trials", "none complete", "one trial", "one objective", "degree"],
    )
    def test_a_thin_search_is_readable(self, browser, cli, changes, trials, headline, charts):
        self.show(browser, cli, Space.load(TREE | changes), trials)
        assert headline in texts(browser, "h1")[0]
        assert len(browser.find_elements("css selector", ".js-plotly-plot")) == charts
        assert console_errors(browser) == []


def test_published_points_are_named_set_apart_and_can_be_dropped(story):
    def names(data):
        return [[x.get_text() for x in axes.texts] for axes in front_figure(data).axes]

    own, _, by_params, _ = names(story)
    assert own == [] and "R-PolyNets-18" in by_params
    assert front_figure(story).axes[0].get_xlim()[1] < 10_000
    assert names(dataclasses.replace(story, shows_published=False)) == [[], []]


def test_a_lead_within_the_noise_and_a_winner_no_better_than_guessing_are_called_that(story):
    def said(*validated):
        sizes = Sizes({"val": sum(validated)}, validated)
        return [" ".join(each) for each in summarise(dataclasses.replace(story, sizes=sizes))]

    assert "lead over trial 1 is within the noise" in said(50, 50)[1]
    assert "noise" not in said(5000, 5000)[1]
    assert said(50, 50)[2].startswith("Always guessing the largest class scores 50.0%")
    [only] = said(94, 6)
    assert only.startswith("The best model is no better than always guessing")
