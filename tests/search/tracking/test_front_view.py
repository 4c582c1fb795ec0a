import math
import os
import re

import pytest

from benchmarks.pretend import pretend_search
from search.report.data import ReportData
from search.report.words import BASELINE, FRONT
from search.space.space import Space
from search.study.folder import RunFolder
from search.study.settings import trial_numbers
from search.study.stored import read_run
from search.tracking.client import DEFAULT_URI, Subject
from search.tracking.tracker import Tracker
from tests.helpers import POLYNAS, running, wait_for
from tests.search.browser import chromium, console_errors

TREE = {
    "data": "digits",
    "model": {"blocks": 1, "widths": [{"min": 4, "max": 200}]},
    "train": {"epochs": 1},
    "baselines": [{"name": "wide", "model": {"blocks": 1, "widths": [24]}}],
}
POINTS = """
    const traces = document.querySelector(".js-plotly-plot")?.data ?? [];
    const colour = ({ marker: { color } }, n) => (Array.isArray(color) ? color[n] : color);
    return traces.flatMap((each) => each.x.map((x, n) => [x, each.y[n], colour(each, n)]));
"""


@pytest.mark.slow
def test_the_printed_link_shows_the_whole_front_before_and_after_a_reload():
    pretend_search(Space.load(TREE), folder := RunFolder.at("run"), 150)
    data = ReportData.of(run := read_run(folder))
    tracker = Tracker(DEFAULT_URI, Subject(run.search_id, "a", run.document.tree))
    tracker.show(run.records, trial_numbers(data.front))
    assert tracker.close("FINISHED")
    wanted = {
        (
            round(math.log10(x.candidate.costs.params), 6),
            round(x.score, 6),
            BASELINE if x.is_baseline else FRONT,
        )
        for x in data.listed
    }

    def coloured():
        points = browser.execute_script(POINTS)
        return {(round(x, 6), round(y, 6), c) for x, y, c in points if c in (FRONT, BASELINE)}

    with (
        chromium() as browser,
        running([POLYNAS, "ui", "run"]) as ui,
    ):
        wait_for(lambda: "Ctrl-C" in ui.output() or ui.poll() is not None)
        link = ui.output().splitlines()[0]
        assert link.rpartition("/")[2] == tracker.browsing(folder).rpartition("/")[2]
        for visit in (lambda: browser.get(link), browser.refresh, lambda: browser.get(link)):
            visit()
            wait_for(lambda: coloured() == wanted, 90)
        if file := os.environ.get("POLYNAS_TEST_SCREENSHOT"):
            browser.save_screenshot(file)
        assert console_errors(browser) == []
        chart = browser.find_element("css selector", ".js-plotly-plot")
        toolbar = chart.find_element("css selector", ".modebar").rect
        assert toolbar["y"] > chart.rect["y"] + chart.rect["height"] / 2
        links = "return [...document.querySelectorAll('a')].map((each) => each.href)"
        browser.get(next(x for x in browser.execute_script(links) if re.search(r"runs/\w{32}", x)))
        wait_for(lambda: "About this run" in browser.page_source, 90)
        assert not [each for each in browser.execute_script(links) if "evaluation-runs" in each]
        ui.terminate()
        assert ui.wait(30) == 130
        assert ui.output().endswith("Ctrl-C stops this.\n")
