"""The command that gets a trial's model out of its run folder."""

from polynas.bundle import is_bundle
from polynas.output.text import command
from search.study.folder import RunFolder
from search.study.records import Record


def export_command(record: Record, folder: RunFolder, *, is_finalized: bool = False) -> str:
    """It trains the model first if the search has dropped its weights. Empty if it broke."""
    number, candidate = str(record.number), record.candidate
    flags = ["--trial", number, "--format", "onnx", "--out", f"trial-{number}.onnx"]
    export = command("polynas", "export", folder.path, *flags, *candidate.trust_flags)
    if is_finalized or record.can_inherit or is_bundle(folder.bundle(record.number)):
        return export
    if record.is_broken:
        return ""
    flags = ["--trial", number, "--seeds", "1", "--epochs", str(candidate.config.train.epochs)]
    return f"{command('polynas', 'finalize', folder.path, *flags)} && {export}"
