"""`run_search`: checks the input, takes the run folder, and launches."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search.cluster import Cluster
from search.folder import RunFolder, tabulate
from search.space import Space
from search.space.survey import require_feasible
from search.terminal import Terminal, load_showing_progress, noise_to
from search.text import short_path

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class SearchResult:
    trials: "DataFrame"
    """A row for each trial, with the columns of trials.csv."""
    front: "DataFrame"
    """The rows on the Pareto front, most accurate first."""
    folder: Path
    """The run folder. A front model's bundle is `folder / "models" / str(trial)`."""


def run_search(
    space: str | Path | Mapping[str, Any],
    *,
    gpus: int | None = None,
    trials: int | None = None,
    data: str | Path | None = None,
    set: Sequence[str] | Mapping[str, Any] = (),
    out: str | Path | None = None,
    address: str | None = None,
    mlflow: str | None = None,
) -> SearchResult:
    """Run or continue a search. The arguments are the flags of `polynas run`.

    `space` is a file or a mapping. `set` is `["train.epochs=5"]` or `{"train.epochs": 5}`.
    Raises `polynas.InputError` before any work if the input is wrong, and `polynas.RunError`
    if the search cannot go on.
    """
    cluster = Cluster.find(address, gpus)
    loaded = Space.load(space, data, set, trials)
    require_feasible(loaded)
    folder = RunFolder.choose(out, loaded.name)
    folder.require_ours()
    terminal = Terminal()
    terminal.say(f"Space: {loaded.document.source}")
    digest = load_showing_progress(loaded.task, terminal).decoded.digest

    # These take seconds to import, and a mistake in the input should not wait for them.
    from pandas import DataFrame

    from search.launch import Launch
    from search.store import Store

    with (
        folder.locked(),
        closing(Store(folder.database, loaded, digest)) as store,
        noise_to(folder.log) as terminal,
    ):
        so_far = f", continuing after {len(store.records)} trials" if store.records else ""
        terminal.say(f"Run folder: {short_path(folder.path)}{so_far}")
        front = Launch(loaded, store, folder, terminal, mlflow).run(cluster)
    numbers = [each.number for each in front]
    columns, rows = tabulate(store.records, numbers)
    table = DataFrame(rows, columns=columns)
    return SearchResult(table, table.loc[numbers].reset_index(drop=True), folder.path)
