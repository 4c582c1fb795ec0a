"""`polynas serve`."""

from polynas.api import open_bundle
from polynas.serving import make_app
from polynas_cli.listening import guard_loopback, listen, serve_until_interrupted, token_for, url_of
from polynas_cli.options import BundleFolder, ListenAddress, ListenPort, Token, TrustBuilder
from search.output.terminal import Terminal


def main(
    folder: BundleFolder,
    host: ListenAddress = "127.0.0.1",
    port: ListenPort = 8000,
    token: Token = None,
    trust_builder: TrustBuilder = False,
) -> None:
    """Classify files that are sent to POST /predict."""
    terminal = Terminal()
    with listen(host, port) as listener:
        bundle, network = open_bundle(folder, trust_builder=trust_builder)
        app = make_app(bundle, network, token := token_for(listener, token, terminal))
        if not token:
            guard_loopback(app, host, listener)
        url = url_of(host, listener)
        terminal.say(f"Serving at {url} until Ctrl-C. Try:")
        header = ' -H "Authorization: Bearer $POLYNAS_TOKEN"' if token else ""
        terminal.say(f"  curl{header} --data-binary @FILE {url}/predict")
        serve_until_interrupted(app, listener)
