"""The server: ciphertexts in, ciphertexts out. It has the weights, and no way to decrypt."""

from collections.abc import Callable
from pathlib import Path

from polynas.errors import InputError
from polynas.he.client import PUBLIC_FOLDER, RELINEARISATION_FILE, SECRET_FILE, rotation_file
from polynas.he.envelope import Envelope
from polynas.he.program import Program
from polynas.he.runtime.arithmetic import Arithmetic
from polynas.he.runtime.evaluation import Evaluation
from polynas.he.runtime.parallel import Outcome, Tick, run_each
from polynas.he.runtime.seal import Scheme, serialised

Progress = Callable[[float], None]  # the share that is done


class Server:
    """Runs a compiled model, or the one in a folder, with one client's public keys."""

    def __init__(self, program: Program | str | Path, public_keys: str | Path) -> None:
        program = program if isinstance(program, Program) else Program.load(program)
        self._plan, interface = program._plan, program._interface
        folder = Path(public_keys).expanduser()
        if (folder / SECRET_FILE).exists():
            raise InputError(
                f"{folder} holds the secret key, which a server must never be given. "
                f"Name {folder / PUBLIC_FOLDER}."
            )
        first = Envelope.read(folder / RELINEARISATION_FILE, "public key")
        first.require_from(interface.fingerprint, None, str(folder))
        self._header = first.header

        def key(step: int) -> tuple[int, bytes]:
            envelope = Envelope.read(file := folder / rotation_file(step), "public key")
            envelope.require_from(interface.fingerprint, self._header["key_id"], str(file))
            return step, envelope.blobs[0]

        scheme = Scheme(interface.parameters)
        self._arithmetic = Arithmetic(scheme, first.blobs[0], map(key, interface.rotations))

    def run(
        self, encrypted: bytes, *, workers: int | None = None, progress: Progress | None = None
    ) -> bytes:
        """Several inputs are spread over `workers` processes; by default, one for each core."""
        return self._run(encrypted, "the input", workers, progress)[0]

    def _run(
        self, encrypted: bytes, name: str, workers: int | None, progress: Progress | None
    ) -> tuple[bytes, list[Outcome]]:
        envelope = Envelope.from_bytes(encrypted, "encrypted input", name)
        envelope.require_from(self._header["fingerprint"], self._header["key_id"], name)
        blobs, each = envelope.blobs, self._plan.layouts[self._plan.steps[0]].ciphertexts
        if not blobs or len(blobs) % each:
            raise InputError(f"{name} does not hold whole inputs.")
        inputs = [blobs[start : start + each] for start in range(0, len(blobs), each)]
        total = len(inputs) * sum(len(x.plaintexts) for x in self._plan.schedules.values())

        def report(plaintexts: int) -> None:
            if progress is not None:
                progress(plaintexts / max(total, 1))

        outcomes = run_each(self._evaluate, inputs, workers, report)
        results = [blob for outcome in outcomes for blob in outcome.blobs]
        return Envelope.of_blobs("encrypted result", self._header, results).to_bytes(), outcomes

    def _evaluate(self, blobs: list[bytes], tick: Tick) -> list[bytes]:
        scheme = self._arithmetic.scheme
        inputs = [scheme.load("Ciphertext", blob) for blob in blobs]
        if any(each.coeff_modulus_size() != scheme.top for each in inputs):
            raise InputError("an input is not a fresh ciphertext.")
        return list(map(serialised, Evaluation(self._plan, self._arithmetic, tick).run(inputs)))
