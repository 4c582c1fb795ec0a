"""`polynas serve`."""

from polynas.api import open_bundle
from polynas.output.terminal import Terminal
from polynas.serving import make_app
from polynas_cli.listening import (
    guard_loopback,
    listen,
    serve_until_interrupted,
    tls_from,
    token_for,
    url_of,
    warn_if_open,
)
from polynas_cli.options import (
    BundleFolder,
    Certificate,
    ListenAddress,
    ListenPort,
    PrivateKey,
    Token,
    TrustBuilder,
)


def main(
    folder: BundleFolder,
    host: ListenAddress = "127.0.0.1",
    port: ListenPort = 8000,
    token: Token = None,
    certificate: Certificate = None,
    private_key: PrivateKey = None,
    trust_builder: TrustBuilder = False,
) -> None:
    """Classify files that are sent to POST /predict."""
    terminal, tls = Terminal(), tls_from(certificate, private_key)
    with listen(host, port) as listener:
        bundle, network = open_bundle(folder, trust_builder=trust_builder)
        app = make_app(bundle, network, token := token_for(listener, token, terminal))
        if not token:
            guard_loopback(app, host, listener)
        warn_if_open(listener, tls, terminal)
        url = url_of(host, listener, tls)
        terminal.say(f"Serving at {url} until Ctrl-C. Try:")
        header = ' -H "Authorization: Bearer $POLYNAS_TOKEN"' if token else ""
        terminal.say(f"  curl{header} --data-binary @FILE {url}/predict")
        serve_until_interrupted(app, listener, tls)
