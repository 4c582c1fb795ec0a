"""`polynas export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polynas import export
from polynas.api import open_bundle
from polynas.bundle import is_bundle
from polynas.errors import InputError
from polynas.files import claimed, make_folder, write_text
from polynas.metrics import QUALITIES
from polynas.output.terminal import Terminal
from polynas.output.text import compact, counted, percent, short_path
from polynas_cli.options import ExportFormat, Mlflow, MovedData, TrustBuilder
from search.study.rule import Rule, read_limit

_FILES = ("pt2", "onnx")  # the other formats are folders


def main(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A bundle, or a run folder.")],
    out: Annotated[Path, Option(metavar="PATH", help="The file or folder to write.")],
    kind: Annotated[
        ExportFormat | None,
        Option("--format", case_sensitive=False, help="Default: by --out's ending, else bundle."),
    ] = None,
    trial: Annotated[int | None, Option(help="Default: the most accurate.")] = None,
    max_params: Annotated[
        str | None, Option(metavar="1M", help="The most accurate trial within this.")
    ] = None,
    max_flops: Annotated[
        str | None, Option(metavar="50M", help="The most accurate trial within this.")
    ] = None,
    min_accuracy: Annotated[
        str | None, Option(metavar="0.9", help="The cheapest trial with this validation accuracy.")
    ] = None,
    he: Annotated[bool, Option("--he", help="Only trials that can run encrypted.")] = False,
    max_he_seconds: Annotated[
        float | None, Option(metavar="2", help="The most accurate within this time, encrypted.")
    ] = None,
    data: MovedData = None,
    search_weights: Annotated[
        bool, Option("--search-weights", help="Even if the trial has been finalized.")
    ] = False,
    register: Annotated[
        str | None, Option(metavar="NAME", help="Add it to MLflow's model registry.")
    ] = None,
    mlflow: Mlflow = None,
    trust_builder: TrustBuilder = False,
) -> None:
    """Write a model as a bundle, pt2, ONNX or an MLflow model, and check what was written."""
    rule = Rule(
        trial,
        read_limit("--max-params", max_params),
        read_limit("--max-flops", max_flops),
        read_limit("--min-accuracy", min_accuracy),
        he or max_he_seconds is not None,
        max_he_seconds,
    )
    kind = kind or _format_for(out, register)
    if register is not None and kind != "mlflow":
        raise InputError("--register needs --format mlflow.")
    require_free(out, is_file=kind in _FILES)
    out = out.resolve()  # it may be a link to an empty folder
    description = out.with_name(f"{out.name}.json") if kind in _FILES else None
    if description is not None:
        require_free(description, is_file=True)
    terminal = Terminal()
    folder, lines = _bundle_in(source, rule, search_weights, data, terminal)
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    for line in lines:  # only now are its figures known to hold
        terminal.say(line)
    make_folder(out.parent)
    if register is not None:
        from search.tracking import model as mlflow_model
        from search.tracking.client import DEFAULT_URI

        registry = mlflow_model.registry_for(register, mlflow or DEFAULT_URI)
    with claimed(out), terminal.status("Exporting"):
        require_free(out, is_file=kind in _FILES)  # another command may have finished meanwhile
        error = export.export(bundle, network, _writer(kind), out)
    agreement = f"logits within {error:.1g} of the model's" if error else "the model's own logits"
    terminal.say(f"Wrote {short_path(out)} ({kind}). Loaded back, it gives {agreement}.")
    if description is not None:
        write_text(description, bundle.to_json())
        terminal.say(f"{short_path(description)} has its preprocessing, class names and config.")
    if register is not None:
        terminal.say(f"Registered as {mlflow_model.register(registry, out, register)}")


def _format_for(out: Path, register: str | None) -> ExportFormat:
    by_suffix: dict[str, ExportFormat] = {".pt2": "pt2", ".onnx": "onnx"}
    if out.suffix.lower() in (".pt", ".pth"):
        raise InputError(f"{out.suffix} files are pickles. For torch, write {out.stem}.pt2.")
    return by_suffix.get(out.suffix.lower(), "bundle" if register is None else "mlflow")


def require_free(path: Path, *, is_file: bool) -> None:
    is_an_empty_folder = path.is_dir() and not any(path.iterdir())
    if path.exists() and (is_file or not is_an_empty_folder or path.samefile(Path.cwd())):
        raise InputError(f"{path} already exists. Remove it, or choose another --out.")


def _writer(kind: ExportFormat) -> export.Writer:
    if kind == "mlflow":
        from search.tracking.model import write_mlflow

        return write_mlflow
    return {"bundle": export.write_bundle, "pt2": export.write_pt2, "onnx": export.write_onnx}[kind]


def _bundle_in(
    source: Path, rule: Rule, search_weights: bool, data: str | None, terminal: Terminal
) -> tuple[Path, list[str]]:
    """And the lines that announce it."""
    if is_bundle(source):
        if rule != Rule():
            raise InputError(f"{source} is one model. To choose among many, give its run folder.")
        return source, []
    # A bundle can be exported where Optuna is absent.
    from search.study.folder import RunFolder
    from search.study.selection import choose
    from search.study.stored import read_run

    folder = RunFolder.at(source)
    if not folder.holds_a_search:
        raise InputError(f"{source} is neither a bundle nor a run folder.")
    setting, bundle, training, remarks = choose(
        folder, read_run(folder), rule, search_weights=search_weights, data=data
    )
    for line in remarks:
        terminal.warn(line)
    costs, train = setting.candidate.costs, training.candidate.config.train
    label = QUALITIES[training.lead.removeprefix("val_")].label
    trial = (
        f"Trial {setting.number}: {setting.candidate.title}; "
        f"{percent(setting.score, setting.spread)} validation {label}, "
        f"{compact(costs.params)} params, {compact(costs.flops)} flops"
    )
    epochs, seed = counted(train.epochs, "epoch"), f" with seed {train.seed}"
    if training.tested:
        origin = f"finalize, after {epochs}{seed}; {percent(training.test_score)} test {label}"
    elif training.candidate.part is not None:
        origin = str(training.candidate.part)
    else:
        origin = f"the search, after {epochs}{seed if setting.has_seeds else ''}"
    return bundle, [trial, f"Weights: from {origin}"]
