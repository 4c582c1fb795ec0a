"""The client: makes keys, encrypts and decrypts. It needs neither the weights nor torch."""

import functools
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polynas.container import Container
from polynas.errors import InputError
from polynas.files import atomically, make_folder
from polynas.he.answers import all_answered, answer_for
from polynas.he.backbone import ClientBackbone
from polynas.he.compiler.maps import Floats
from polynas.he.compiler.rotations import CONJUGATE
from polynas.he.groups import Group, groups_in, joined, layouts_for, sizes_for
from polynas.he.inputs import File, as_files, batch_of
from polynas.he.interface import Interface
from polynas.he.runtime.seal import Scheme, Secret

SECRET_FILE = "secret.key"
PUBLIC_FOLDER = "public"


def key_file(step: int | None) -> str:
    """Of a rotation's key or, with None, of the one that relinearises."""
    if step is None:
        return "relinearise.key"
    return "conjugate.key" if step == CONJUGATE else f"rotate{step:+}.key"


class Client:
    """The holder of the folder `keys`. Its subfolder `public` is what the server is given."""

    def __init__(self, keys: str | Path) -> None:
        folder = Path(keys).expanduser()
        file = folder / SECRET_FILE
        if not file.is_file():
            raise InputError(f"{folder} has no {SECRET_FILE}. Name the folder that keygen made.")
        self._interface = Interface.read(folder)
        container = Container.read(file, "secret key")
        self._interface.require_own(container, None, str(file))
        self._header, self._folder = container.header, folder
        self._secret = Secret(Scheme(self._interface.parameters), *container.blobs)

    @classmethod
    def keygen(cls, client_file: str | Path, keys: str | Path) -> "Client":
        """Make keys for the compiled model whose `client.json` this is, in a new folder."""
        interface = Interface.read(path := Path(client_file).expanduser())
        folder = path if path.is_dir() else path.parent
        backbone = ClientBackbone.read(folder, interface.backbone_sha256)
        return cls._with_new_keys(interface, backbone, keys)

    @functools.cached_property
    def _backbone(self) -> ClientBackbone | None:
        return ClientBackbone.read(self._folder, self._interface.backbone_sha256)

    @classmethod
    def _with_new_keys(
        cls, interface: Interface, backbone: ClientBackbone | None, keys: str | Path
    ) -> "Client":
        folder = Path(keys).expanduser().resolve()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{keys} is not an empty folder, and keys are never overwritten.")
        if os.path.ismount(folder):  # which cannot be replaced in one step
            raise InputError(f"{keys} is a mount point. Name a new folder in it: {keys}/keys.")
        make_folder(folder.parent)
        secret = Secret(Scheme(interface.parameters))
        header = {"fingerprint": interface.fingerprint, "key_id": secrets.token_hex(16)}

        def public(key: bytes) -> bytes:
            return Container.of_blobs("public key", header, [key]).to_bytes()

        with atomically(folder) as scratch:
            (shared := scratch / PUBLIC_FOLDER).mkdir(parents=True)
            (scratch / ".gitignore").write_text("*\n")  # or `git add .` would take the secret key
            interface.save(scratch)
            if backbone is not None:
                backbone.save(scratch)
            (shared / key_file(None)).write_bytes(public(secret.relinearisation_key()))
            for step in interface.key_steps:
                (shared / key_file(step)).write_bytes(public(secret.galois_key(step)))
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            with os.fdopen(os.open(scratch / SECRET_FILE, flags, 0o600), "wb") as file:
                file.write(Container.of_blobs("secret key", header, [secret.key()]).to_bytes())
        return cls(folder)

    def encrypt(self, inputs: ArrayLike | File | Sequence[File]) -> bytes:
        """Encrypt a batch of the network's inputs, or a file or several: images, audio or .npy."""
        batch = batch_of(inputs, self._interface, self._backbone if as_files(inputs) else None)
        return self._encrypt(batch, sizes_for(len(batch), self._interface))

    def _encrypt(self, batch: Floats, sizes: Sequence[int]) -> bytes:
        def encrypted(inputs: Floats) -> Group:
            layout = layouts_for(len(inputs), self._interface)[0]
            lanes = self._interface.parameters.ring_degree // 2 // layout.slots
            # Spare lanes repeat the inputs, since a blank picture might overflow.
            filled = np.resize(inputs / self._interface.input.units, (lanes, *layout.shape))
            rows = np.stack(list(map(layout.pack, filled)), axis=2)
            return Group(len(inputs), [self._secret.encrypt(each.ravel()) for each in rows])

        groups = np.split(batch, np.cumsum(sizes)[:-1])
        return joined("encrypted input", self._header, list(map(encrypted, groups)))

    def decrypt(self, result: bytes) -> Floats:
        """The network's outputs, a row for each input. It raises if any would get no class."""
        return all_answered(self._outputs(result, "the result"), self._interface)

    def classify(self, result: bytes) -> list[dict[str, Any]]:
        """For each input its `class`, `probability` and `logits`, or else a `reason`."""
        return [answer_for(x, self._interface) for x in self._outputs(result, "the result")]

    def _outputs(self, result: bytes, name: str) -> Floats:
        """With NaN for an input that overflowed, and infinity for a group in which one did."""
        container = Container.from_bytes(result, "encrypted result", name)
        self._interface.require_own(container, self._header["key_id"], name)
        port, outputs = self._interface.output, []
        for inputs, blobs in groups_in(container, self._interface, name):
            layout = layouts_for(inputs, self._interface)[1]
            slots = np.array(list(map(self._secret.decrypt, blobs)))
            if np.abs(slots).max() > self._interface.parameters.largest_result:
                slots[:] = np.nan if inputs == 1 else np.inf
            lanes = np.moveaxis(slots.reshape(len(blobs), layout.slots, -1), 2, 0)
            outputs += [layout.unpack(x).reshape(port.shape) * port.unit for x in lanes[:inputs]]
        return np.array(outputs)
