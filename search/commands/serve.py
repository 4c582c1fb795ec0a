"""`polynas serve`."""

from pathlib import Path

from polynas.api import open_bundle
from polynas.serving import make_app
from search.commands.listening import guard_loopback, listen, serve_until_interrupted, url_of
from search.output.terminal import Terminal


def serve_bundle(folder: Path, address: str, port: int, *, trust_builder: bool) -> None:
    terminal = Terminal()
    with listen(address, port) as listener:
        app = make_app(*open_bundle(folder, trust_builder=trust_builder))
        if not guard_loopback(app, address, listener):
            terminal.warn("Anyone who can reach this address can use the model.")
        url = url_of(address, listener)
        terminal.say(f"Serving at {url} until Ctrl-C. Try:")
        terminal.say(f"  curl --data-binary @FILE {url}/predict")
        serve_until_interrupted(app, listener)
