"""`polynas he decrypt`."""

from polynas.container import read_bytes
from polynas.he.answers import answer_for
from polynas.he.client import Client
from polynas_cli.ciphertexts import show_answers
from polynas_cli.options import AsJson, Ciphertexts, Keys


def main(ciphertexts: Ciphertexts, keys: Keys, as_json: AsJson = False) -> None:
    """Client: decrypt the server's result."""
    client = Client(keys)
    outputs = client._outputs(read_bytes(ciphertexts), str(ciphertexts))
    found = [{"input": n, **answer_for(x, client._interface)} for n, x in enumerate(outputs)]
    show_answers(found, client._interface, as_json)
