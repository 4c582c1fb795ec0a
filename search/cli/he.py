"""The `polynas he` commands. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from polynas.errors import InputError
from search.cli.options import AsJson, Bundle, Token, TrustBuilder

app = typer.Typer(no_args_is_help=True, help="Run a model on encrypted inputs.")

BundleData = Annotated[
    str | None,
    Option(metavar="NAME|PATH", help="Typical inputs. Default: the data that it was trained on."),
]
Ciphertexts = Annotated[Path, Argument(metavar="CT", help="A file of ciphertexts.")]
CiphertextsOut = Annotated[Path, Option(metavar="CT", help="The file to write.")]
Keys = Annotated[Path, Option(metavar="KEYS", help="The folder that keygen made.")]
Workers = Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")]
Compiled = Annotated[Path, Argument(metavar="DIR", help="A compiled model.")]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Images, audio or .npy.")]
Backend = Annotated[
    Literal["fast", "seal"], Option(help="seal is many times slower, and can be more precise.")
]
Memory = Annotated[
    str | None,
    Option(
        metavar="SIZE", help="Such as 4GiB. With less it is slower. Default: most that is free."
    ),
]


@app.command()
def compile(
    bundle: Bundle,
    out: Annotated[Path, Option(metavar="DIR", help="For the server's program and client.json.")],
    data: BundleData = None,
    backend: Backend = "fast",
    trust_builder: TrustBuilder = False,
) -> None:
    """Record value ranges, choose the parameters, and write the server's program."""
    from search.commands.he_model import compile_bundle

    compile_bundle(
        bundle.expanduser(), data, out.expanduser(), backend, trust_builder=trust_builder
    )


@app.command()
def serve(
    model: Compiled,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8765,
    token: Token = None,
    memory: Memory = None,
    clients: Annotated[
        int | None, Option(min=1, help="How many clients' keys to hold. Default: by --memory.")
    ] = None,
    queue: Annotated[int, Option(min=1, max=256, help="How many inputs may wait or run.")] = 16,
    workers: Workers = None,
) -> None:
    """Server: answer clients over HTTP."""
    from search.commands.he_service import serve

    serve(
        model.expanduser(),
        host,
        port,
        token=token,
        memory=_bytes(memory),
        clients=clients,
        queue=queue,
        workers=workers,
    )


@app.command()
def predict(
    files: Files,
    server: Annotated[str, Option(metavar="URL", help="As `polynas he serve` prints it.")],
    keys: Annotated[
        Path, Option(metavar="KEYS", help="A folder for your keys, made at first use.")
    ],
    token: Token = None,
    as_json: AsJson = False,
) -> None:
    """Client: encrypt, ask a server, and decrypt."""
    from search.commands.he_parties import predict_files

    predict_files(
        [x.expanduser() for x in files], server, keys.expanduser(), token, as_json=as_json
    )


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
    files: Files,
    keys: Keys,
    out: CiphertextsOut,
) -> None:
    """Client: encrypt inputs."""
    from search.commands.he_parties import encrypt_files

    encrypt_files([each.expanduser() for each in files], keys.expanduser(), out.expanduser())


@app.command()
def run(
    model: Compiled,
    ciphertexts: Ciphertexts,
    keys: Annotated[Path, Option(metavar="KEYS/public", help="The client's public keys.")],
    out: CiphertextsOut,
    workers: Workers = None,
    memory: Memory = None,
) -> None:
    """Server: run the model on a file of encrypted inputs."""
    from search.commands.he_parties import run_file

    run_file(
        model.expanduser(),
        ciphertexts.expanduser(),
        keys.expanduser(),
        out.expanduser(),
        workers,
        _bytes(memory),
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
    memory: Memory = None,
    backend: Backend = "fast",
    as_json: AsJson = False,
    trust_builder: TrustBuilder = False,
) -> None:
    """Run the whole round trip on test images, and compare with the plain model."""
    from search.commands.he_model import verify_bundle

    verify_bundle(
        bundle.expanduser(),
        data,
        images,
        workers,
        _bytes(memory),
        backend,
        as_json=as_json,
        trust_builder=trust_builder,
    )


@app.command()
def calibrate(
    rounds: Annotated[int, Option(min=1, help="Timings of each operation.")] = 9,
    backend: Backend = "fast",
) -> None:
    """Time the server's operations here, for he_seconds. Run it on a quiet machine."""
    from search.commands.he_model import calibrate_costs

    calibrate_costs(rounds, backend)


def _bytes(size: str | None) -> int | None:
    from pydantic import ByteSize, TypeAdapter

    try:
        if size is not None and size.strip()[-1:].isdigit() and float(size):
            raise ValueError  # a bare 8 would be eight bytes
        return None if size is None else TypeAdapter(ByteSize).validate_python(size)
    except ValueError:
        raise InputError(f"--memory takes a size with a unit, such as 4GiB, not {size}.") from None
