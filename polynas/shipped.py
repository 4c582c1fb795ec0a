"""Where the spaces, baselines and weights that come with polynas are."""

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


def find_weights(path: Path) -> Path:
    """The user's bundle or shared weights if they exist, else the shipped ones of that name."""
    return path if path.exists() else shipped_weights().get(str(path), path)


def shipped_weights() -> dict[str, Path]:
    return {each.stem: each for each in sorted((SHIPPED / "weights").glob("polynas-*"))}
