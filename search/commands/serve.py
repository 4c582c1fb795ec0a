"""`polynas serve`."""

from pathlib import Path

from polynas.api import open_bundle
from polynas.serving import make_app
from search.commands.listening import (
    guard_loopback,
    listen,
    serve_until_interrupted,
    token_for,
    url_of,
)
from search.output.terminal import Terminal


def serve_bundle(
    folder: Path, address: str, port: int, *, token: str | None, trust_builder: bool
) -> None:
    terminal = Terminal()
    with listen(address, port) as listener:
        bundle, network = open_bundle(folder, trust_builder=trust_builder)
        app = make_app(bundle, network, token := token_for(listener, token, terminal))
        if not token:
            guard_loopback(app, address, listener)
        url = url_of(address, listener)
        terminal.say(f"Serving at {url} until Ctrl-C. Try:")
        header = ' -H "Authorization: Bearer $POLYNAS_TOKEN"' if token else ""
        terminal.say(f"  curl{header} --data-binary @FILE {url}/predict")
        serve_until_interrupted(app, listener)
