"""The commands for one model. Each imports what it needs when it runs."""

import functools
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from search.cli.options import (
    AsJson,
    Assignments,
    Bundle,
    Data,
    Mlflow,
    Model,
    Token,
    TrustBuilder,
)
from search.commands import ExportFormat, Split

app = typer.Typer()

Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="Images or recordings, or folders of them.")
]


@app.command()
def describe(
    model: Model,
    data: Data = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Show a model's layers and costs."""
    from polynas.api import open_model
    from search.commands.describe import describe_model

    opened = open_model(model, data, assignments or (), trust_builder=trust_builder)
    if opened.bundle and opened.bundle.behaviour and (folder := Path(model).expanduser()).is_dir():
        opened.bundle.load_network(folder)  # its figures hold only for the code that it had
    describe_model(model, opened, as_json=as_json)


@app.command()
def train(
    model: Model,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The new bundle. Default: runs/<name>-trained.")
    ] = None,
    data: Data = None,
    assignments: Assignments = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help="Start from the bundle's weights, not from scratch.")
    ] = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Train one config. The same command again continues after an interruption."""
    from polynas.api import open_model
    from search.commands.train import train_model

    opening = functools.partial(
        open_model,
        model,
        data,
        assignments or (),
        trust_builder=trust_builder,
        needs_data=True,
        fine_tune=fine_tune,
    )
    source = Path(model).expanduser()
    # The ending keeps it out of the run folder of a search with the same name.
    out = out or Path("runs", f"{source.resolve().stem}-trained")
    train_model(opening, out.expanduser(), source if fine_tune else None)


@app.command()
def export(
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
    from search.commands.export import export_model
    from search.study.rule import Rule, read_limit

    rule = Rule(
        trial,
        read_limit("--max-params", max_params),
        read_limit("--max-flops", max_flops),
        read_limit("--min-accuracy", min_accuracy),
        he,
    )
    export_model(
        source.expanduser(),
        out.expanduser(),
        kind,
        rule,
        search_weights=search_weights,
        register=register,
        mlflow=mlflow,
        trust_builder=trust_builder,
    )


@app.command()
def predict(
    bundle: Bundle,
    files: Files,
    top: Annotated[int, Option(min=1, help="Classes to show for each file.")] = 1,
    csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Classify files."""
    from search.commands.predict import predict_files

    predict_files(
        bundle.expanduser(), files, top, csv=csv, as_json=as_json, trust_builder=trust_builder
    )


@app.command()
def serve(
    bundle: Bundle,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Token = None,
    trust_builder: TrustBuilder = False,
) -> None:
    """Classify files that are sent to POST /predict."""
    from search.commands.serve import serve_bundle

    serve_bundle(bundle.expanduser(), host, port, token=token, trust_builder=trust_builder)


@app.command()
def evaluate(
    bundle: Bundle,
    data: Annotated[
        str | None, Option(metavar="NAME|PATH", help="Default: the data that it was trained on.")
    ] = None,
    split: Annotated[
        Split | None,
        Option(case_sensitive=False, help="Default: test, or all of new data that has no splits."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For tables and a picture of the confusion matrix.")
    ] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Show accuracy, F1 and AUC with intervals, and which classes are confused."""
    from search.commands.evaluate import evaluate_bundle

    evaluate_bundle(
        bundle.expanduser(),
        data,
        split,
        out and out.expanduser(),
        assignments or (),
        as_json=as_json,
        trust_builder=trust_builder,
    )


@app.command()
def explain(
    bundle: Bundle,
    files: Files,
    out: Annotated[Path, Option(metavar="DIR", help="For the pictures.")] = Path("explanations"),
    class_name: Annotated[
        str | None, Option("--class", metavar="NAME", help="Default: the predicted class.")
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="As `describe` names it. Default: the last map.")
    ] = None,
    trust_builder: TrustBuilder = False,
) -> None:
    """Draw where in each file the evidence for a class lies, by Grad-CAM."""
    from search.commands.explain import explain_files

    explain_files(
        bundle.expanduser(), files, out.expanduser(), class_name, layer, trust_builder=trust_builder
    )
