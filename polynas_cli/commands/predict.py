"""`polynas predict`."""

import itertools
import sys

from polynas.api import open_bundle
from polynas.inference import BATCH_SIZE, logits_of
from polynas.output.terminal import Terminal, progress_bar
from polynas.refusal import reason_to_refuse
from polynas_cli.inputs import Inputs
from polynas_cli.options import AsCsv, AsJson, BundleFolder, Files, Top, TrustBuilder
from polynas_cli.predictions import Predictions


def main(
    folder: BundleFolder,
    files: Files,
    top: Top = 1,
    csv: AsCsv = False,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Classify files."""
    found = Predictions(top, csv, as_json)
    bundle, network = open_bundle(folder, trust_builder=trust_builder)
    inputs = Inputs(files, bundle.preprocessing.medium)
    readable = inputs.read_by(bundle.preprocessing.read)
    with progress_bar(Terminal(sys.stderr), "Predicting", logs=False) as show:
        while batch := list(itertools.islice(readable, BATCH_SIZE)):
            answers = logits_of(network, [image for _, image in batch])
            for (file, _), logits in zip(batch, answers, strict=True):
                found.add(
                    file, logits, bundle.classes, reason_to_refuse(logits, bundle.logit_limit)
                )
            show(len(found.rows) / len(inputs.files))
    found.show()
    inputs.require_all_read()
