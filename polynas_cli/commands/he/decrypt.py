"""`polynas he decrypt`."""

from polynas.container import read_bytes
from polynas.he.client import Client
from polynas_cli.ciphertexts import add_answer, require_within_range
from polynas_cli.options import AsCsv, AsJson, Ciphertexts, Keys, Top
from polynas_cli.predictions import Predictions


def main(
    ciphertexts: Ciphertexts, keys: Keys, top: Top = 1, csv: AsCsv = False, as_json: AsJson = False
) -> None:
    """Client: decrypt the server's result."""
    found, client = Predictions(top, csv, as_json, "input"), Client(keys)
    for number, outputs in enumerate(client._outputs(read_bytes(ciphertexts), str(ciphertexts))):
        add_answer(found, number, outputs, client._interface)
    found.show()
    require_within_range(found, client._interface)
