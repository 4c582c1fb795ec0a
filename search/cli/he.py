"""The `polynas he` commands. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from search.cli.options import AsJson, Bundle, TrustBuilder

app = typer.Typer(no_args_is_help=True, help="Run a model on encrypted inputs.")

BundleData = Annotated[
    str | None,
    Option(metavar="NAME|PATH", help="Typical inputs. Default: the data that it was trained on."),
]
Ciphertexts = Annotated[Path, Argument(metavar="CT", help="A file of ciphertexts.")]
CiphertextsOut = Annotated[Path, Option(metavar="CT", help="The file to write.")]
Keys = Annotated[Path, Option(metavar="KEYS", help="The folder that keygen made.")]
Workers = Annotated[
    int | None, Option(min=1, help="Inputs to work on at once. Default: one for each core.")
]


@app.command()
def compile(
    bundle: Bundle,
    out: Annotated[Path, Option(metavar="DIR", help="For the server's program and client.json.")],
    data: BundleData = None,
    trust_builder: TrustBuilder = False,
) -> None:
    """Record value ranges, choose the parameters, and write the server's program."""
    from search.commands.he_model import compile_bundle

    compile_bundle(bundle.expanduser(), data, out.expanduser(), trust_builder=trust_builder)


@app.command()
def keygen(
    client: Annotated[Path, Argument(metavar="CLIENT", help="A compiled model's client.json.")],
    out: Annotated[Path, Option(metavar="KEYS", help="A new folder.")],
) -> None:
    """Client: make keys. KEYS/public is what the server is given."""
    from search.commands.he_parties import make_keys

    make_keys(client.expanduser(), out.expanduser())


@app.command()
def encrypt(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Images, audio or .npy.")],
    keys: Keys,
    out: CiphertextsOut,
) -> None:
    """Client: encrypt inputs."""
    from search.commands.he_parties import encrypt_files

    encrypt_files([each.expanduser() for each in files], keys.expanduser(), out.expanduser())


@app.command()
def run(
    model: Annotated[Path, Argument(metavar="DIR", help="A compiled model.")],
    ciphertexts: Ciphertexts,
    keys: Annotated[Path, Option(metavar="KEYS/public", help="The client's public keys.")],
    out: CiphertextsOut,
    workers: Workers = None,
) -> None:
    """Server: run the model on encrypted inputs."""
    from search.commands.he_parties import serve

    serve(
        model.expanduser(), ciphertexts.expanduser(), keys.expanduser(), out.expanduser(), workers
    )


@app.command()
def decrypt(ciphertexts: Ciphertexts, keys: Keys, as_json: AsJson = False) -> None:
    """Client: decrypt the server's result."""
    from search.commands.he_parties import decrypt_file

    decrypt_file(ciphertexts.expanduser(), keys.expanduser(), as_json=as_json)


@app.command()
def verify(
    bundle: Bundle,
    data: BundleData = None,
    images: Annotated[int, Option(min=1, help="How many test images.")] = 4,
    workers: Workers = None,
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Run the whole round trip on test images, and compare with the plain model."""
    from search.commands.he_model import verify_bundle

    verify_bundle(
        bundle.expanduser(), data, images, workers, as_json=as_json, trust_builder=trust_builder
    )


@app.command()
def calibrate(
    rounds: Annotated[int, Option(min=1, help="Timings of each operation.")] = 9,
) -> None:
    """Time SEAL's operations here, for he_seconds. Run it on a quiet machine."""
    from search.commands.he_model import calibrate_costs

    calibrate_costs(rounds)
