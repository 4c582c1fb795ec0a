"""Where the spaces and baselines that come with polynas are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# A wheel carries them inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent


def find_file(path: Path) -> Path | None:
    """The user's file if it exists, else the shipped one at that relative path."""
    if path.is_file():
        return path
    is_shipped = path.parent in (Path("spaces"), Path("baselines")) and (SHIPPED / path).is_file()
    return SHIPPED / path if is_shipped else None
