const byId = (id) => document.getElementById(id);
const trials = JSON.parse(byId("trials").textContent);

function showTrial(number) {
  if (!trials[number]) return; // the paper's points are no trials
  for (const [id, text] of Object.entries(trials[number])) byId(id).textContent = text;
  byId("chosen").hidden = false;
}

// plotly cannot measure a hidden chart, so each is drawn when it is first shown.
function drawVisibleCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    if (chart.data || chart.closest("[hidden]")) continue;
    const { data, layout } = JSON.parse(chart.firstElementChild.textContent);
    if (chart.clientWidth < 400) layout.annotations = []; // they would run together
    Plotly.newPlot(chart, data, layout, { responsive: true, displayModeBar: false, doubleClick: "reset+autosize", showTips: false });
    chart.on("plotly_click", (event) => showTrial(event.points[0].customdata));
  }
}

function sortBy(header) {
  const ascending = header.ariaSort !== "ascending";
  for (const other of header.parentNode.children) other.ariaSort = null;
  header.ariaSort = ascending ? "ascending" : "descending";
  const valueIn = (row) => {
    const cell = row.cells[header.cellIndex];
    return cell.dataset.order === undefined ? cell.textContent : parseFloat(cell.dataset.order);
  };
  const compare = (a, b) => {
    if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(a) - Number.isNaN(b); // empty last
    return ((a > b) - (a < b)) * (ascending ? 1 : -1);
  };
  const body = header.closest("table").tBodies[0];
  body.append(...[...body.rows].sort((a, b) => compare(valueIn(a), valueIn(b))));
}

function showKind(box) {
  for (const chart of box.closest("section").querySelectorAll(".chart")) {
    const index = chart.data.findIndex((trace) => trace.meta === box.value);
    const refit = { "xaxis.autorange": true, "yaxis.autorange": true };
    if (index < 0) continue;
    (chart.layout.annotations ?? []).forEach((label, n) => {
      if (label.arrowcolor === box.value) refit[`annotations[${n}].visible`] = box.checked;
    });
    Plotly.update(chart, { visible: box.checked }, refit, [index]);
  }
}

function listen(selector, event, act) {
  for (const element of document.querySelectorAll(selector)) {
    element.addEventListener(event, (details) => act(element, details));
  }
}

listen(".sortable th", "click", sortBy);
listen(".legend input", "change", showKind);
listen("[data-trial]", "click", (row) => showTrial(row.dataset.trial));
listen("[data-trial]", "keydown", (row, { key }) => key === "Enter" && row.click());
listen("#close", "click", () => (byId("chosen").hidden = true));
listen("#he-only", "change", (box) => {
  byId("all").hidden = box.checked;
  byId("he").hidden = !box.checked;
  drawVisibleCharts();
  dispatchEvent(new Event("resize"));
});
drawVisibleCharts();
