"""Arguments and options that several commands take. A command's signature may use these names."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from polynas.errors import InputError

RunPath = Annotated[Path, Argument(metavar="RUN", help="A search's run folder.")]
BundleFolder = Annotated[Path, Argument(metavar="BUNDLE", help="A model, or a shipped name.")]
Model = Annotated[
    str, Argument(metavar="MODEL", help="A baseline's name, a config file or a bundle.")
]
Data = Annotated[
    str | None, Option(metavar="NAME|PATH", help="A data set's name, or a path to your own.")
]
MovedData = Annotated[
    str | None,
    Option("--data", metavar="PATH", help="Where the search's data is, if it has moved."),
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key, as in train.epochs=5. Repeatable."),
]
Gpus = Annotated[
    int | None, Option(help="GPUs to use; 0 for the CPU. Default: all, else the CPU cores.")
]
GpusPerTrial = Annotated[
    float | None,
    Option(
        help="0.25 packs four trials on a GPU; 2 trains one on two. Without GPUs: cores. "
        "Default: 1, or less for small networks."
    ),
]
StudyDb = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="A PostgreSQL database for the study. Default: a file in the run folder.",
    ),
]
Artifacts = Annotated[
    str | None,
    Option(metavar="DIR|URL", help="A shared folder or s3:// URL for checkpoints and bundles."),
]
Address = Annotated[
    str | None,
    Option(help="A Ray cluster to join. Default: one on this machine, else a private one."),
]
Mlflow = Annotated[
    str | None, Option(metavar="URI", help="Where to track. Default: sqlite:///mlflow.db.")
]
ListenAddress = Annotated[str, Option(help="The address to listen on.")]
ListenPort = Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")]
Certificate = Annotated[
    Path | None, Option(metavar="PEM", help="Serve over TLS, with this certificate.")
]
PrivateKey = Annotated[Path | None, Option(metavar="PEM", help="The certificate's key.")]
Top = Annotated[int, Option(min=1, help="Classes to show for each file.")]
AsCsv = Annotated[bool, Option("--csv", help="Print CSV instead of a table.")]
Token = Annotated[
    str | None,
    Option(
        envvar="POLYNAS_TOKEN",
        help="A secret that a server and its clients share. A server beyond loopback makes one.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
TrustBuilder = Annotated[
    bool, Option("--trust-builder", help="Let a bundle import the builder or block that it names.")
]
Files = Annotated[
    list[Path], Argument(metavar="FILE...", help="Images or recordings, or folders of them.")
]
ExportFormat = Literal["bundle", "pt2", "onnx", "mlflow"]
Split = Literal["test", "val", "train", "all"]

BundleData = Annotated[
    str | None,
    Option(metavar="NAME|PATH", help="Typical inputs. Default: the data that it was trained on."),
]
Ciphertexts = Annotated[Path, Argument(metavar="CT", help="A file of ciphertexts.")]
CiphertextsOut = Annotated[Path, Option(metavar="CT", help="The file to write.")]
Keys = Annotated[Path, Option(metavar="KEYS", help="The folder that keygen made.")]
Workers = Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")]
Compiled = Annotated[Path, Argument(metavar="DIR", help="A compiled model.")]
FilesToEncrypt = Annotated[
    list[Path], Argument(metavar="FILE...", help="Images, audio, .npy, or folders.")
]
Memory = Annotated[
    str | None,
    Option(
        metavar="SIZE", help="Such as 4GiB. With less it is slower. Default: most that is free."
    ),
]


def bytes_in(size: str | None) -> int | None:
    from pydantic import ByteSize, TypeAdapter

    try:
        if size is not None and size.strip()[-1:].isdigit() and float(size):
            raise ValueError  # a bare 8 would be eight bytes
        return None if size is None else TypeAdapter(ByteSize).validate_python(size)
    except ValueError:
        raise InputError(f"--memory takes a size with a unit, such as 4GiB, not {size}.") from None
