"""`polynas explain`."""

import itertools
from pathlib import Path
from typing import Annotated

import torch
from typer import Option

from polynas.api import open_bundle
from polynas.errors import InputError
from polynas.files import make_folder
from polynas.gradcam import explain
from polynas.inference import label_of
from polynas.output.terminal import Terminal
from polynas.output.text import percent, short_path
from polynas.refusal import reason_to_refuse
from polynas_cli.inputs import Inputs
from polynas_cli.options import BundleFolder, Files, TrustBuilder
from search.output.pictures import explanation_figure, save


def main(
    folder: BundleFolder,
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
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    if bundle.backbone or bundle.preprocessing.medium == "vector":
        raise InputError(f"{folder} is a head on a vector, which has no map to explain.")
    label = None if class_name is None else label_of(class_name, bundle)
    inputs, terminal = Inputs(files, bundle.preprocessing.medium), Terminal()
    for file, pixels in inputs.read_by(bundle.preprocessing.pixels):
        image = torch.from_numpy(bundle.preprocessing.normalised(pixels)).float()
        found = explain(network, image, label, layer)
        if reason := reason_to_refuse(found.logits, bundle.logit_limit):
            terminal.warn(f"{file} has no class to explain. It is {reason}.")
            continue
        answer = f"{bundle.classes[found.label]} {percent(found.probability)}"
        make_folder(out)
        picture = _unused_file(out, Path(file).stem)
        medium = bundle.preprocessing.medium
        save(explanation_figure(pixels, medium, Path(file).name, answer, found), picture)
        terminal.say(f"{file}: {answer} → {short_path(picture)}")
    inputs.require_all_read()


def _unused_file(folder: Path, stem: str) -> Path:
    """Two folders may each have a 1.jpg, and one file may be explained for several classes."""
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(file for each in stems if not (file := folder / f"{each}-gradcam.png").exists())
