"""A YAML file as plain values, with the line or flag that each came from."""

import copy
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from polynas.charsets import decoded
from polynas.config.values import COMMA_ADVICE
from polynas.errors import ConfigError, InputError, KeyPath, cause_of, dotted

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 20_000  # after aliases are expanded

# The last two are mistakes, caught here so that they get the right advice.
_RANGE_KEYS = {"min", "max", "step", "log", "length", "values", "value", "choices"}

# Their values are names, so that 007 is not 7, nor 1.10 the same as 1.1.
_TEXT_KEYS = (
    ("name",),
    *(("data", key) for key in ("path", "labels", "file_folder", "group_pattern")),
    *(("data", f"{role}_column") for role in ("file", "label", "split", "group")),
)

Assignments = Sequence[str] | Mapping[str, Any]


@dataclass
class Document:
    tree: dict[str, Any]
    source: str
    folder: Path = field(default_factory=Path.cwd)  # where its relative paths start
    origins: dict[KeyPath, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, shown_as: str | None = None) -> "Document":
        source = shown_as or str(path)
        # Text that is copied from a web page is often indented with no-break spaces.
        text = _read_text(path, source).replace("\N{NO-BREAK SPACE}", " ")
        if not isinstance(loaded := _load(text, source), dict):
            raise InputError(f"{source}: expected keys and values, such as 'base: rpolynet18'.")
        document = cls({}, source, path.resolve().parent)
        document.tree = document._plain(loaded, (), source, lines=True)
        _keep_text(document.tree, text, ())
        return document

    @classmethod
    def of(cls, tree: Mapping[str, Any], source: str) -> "Document":
        document = cls({}, source)
        document.tree = document._plain(tree, (), source, lines=False)
        return document

    def assign(self, path: KeyPath, value: Any, origin: str) -> None:
        """Override one key, in every alternative if it lies under a `values` list."""
        try:
            self._assign(self.tree, (), path, value, origin)
        except ConfigError as error:
            raise InputError(f"{origin}: {error}") from None

    def assign_all(self, assignments: Assignments) -> None:
        """Apply `--set` flags, or a mapping of dotted keys to values."""
        if isinstance(assignments, Mapping):
            for key, value in assignments.items():
                self.assign(_key_path(key), value, f"--set {key}")
            return
        for assignment in [assignments] if isinstance(assignments, str) else assignments:
            origin = f"--set {assignment}"
            key, equals, text = assignment.partition("=")
            if not equals or "" in _key_path(key):
                raise InputError(f"{origin}: expected KEY=VALUE, such as train.epochs=5.")
            # YAML would take a pattern's signs for its own.
            is_pattern = text.startswith("*") or key.strip() == "data.group_pattern"
            value = text if is_pattern else _load(text, origin, lines=False)
            self.assign(_key_path(key), _keep_text(value, text, _key_path(key)), origin)

    def fill_in(self, values: Mapping[str, Any]) -> None:
        """Assign those of the dotted keys that the user has not written."""
        for key, value in values.items():
            if not self.has(key):
                self.assign(_key_path(key), value, self.source)

    def has(self, key: str) -> bool:
        """Whether a dotted key is written, if only in one of several alternatives."""

        def is_in(node: Any, rest: KeyPath) -> bool:
            if not rest or not isinstance(node, dict):
                return not rest
            if rest[0] in node:
                return is_in(node[rest[0]], rest[1:])
            options = node.get("values")
            return isinstance(options, list) and any(is_in(each, rest) for each in options)

        return is_in(self.tree, _key_path(key))

    def where(self, path: KeyPath) -> str:
        known = (path[:length] for length in range(len(path), 0, -1))
        return next((self.origins[each] for each in known if each in self.origins), self.source)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Put the file and line in front of any error about a key."""
        try:
            yield
        except ConfigError as error:
            raise InputError(f"{self.where(error.path)}: {error}") from None

    def _assign(self, node: Any, at: KeyPath, rest: KeyPath, value: Any, origin: str) -> None:
        key = rest[0]
        if isinstance(node, dict) and isinstance(node.get("values"), list) and key not in node:
            for index, option in enumerate(node["values"]):
                self._assign(option, (*at, "values", index), rest, value, origin)
            return
        if isinstance(key, int):
            if not isinstance(node, list) or key >= len(node):
                raise ConfigError(at, f"the file has no item {key} here. Set the whole list.")
        elif not isinstance(node, dict):
            raise ConfigError(at, f"is a single value, so it has no key '{key}'.")
        here = (*at, key)
        if len(rest) == 1:
            self.origins = {p: o for p, o in self.origins.items() if p[: len(here)] != here}
            self.origins[here] = origin
            node[key] = self._plain(copy.deepcopy(value), here, origin, lines=False)
            return
        if isinstance(node, dict) and node.get(key) is None:
            node[key] = {}
            self.origins[here] = origin
        self._assign(node[key], here, rest[1:], value, origin)

    def _plain(self, node: Any, at: KeyPath, origin: str, *, lines: bool) -> Any:
        """Copy `node` into built-in types, noting the line of every key and item."""
        if len(at) > MAX_DEPTH or len(self.origins) > MAX_VALUES:
            raise InputError(
                f"{origin}: too large. The limits are {MAX_DEPTH} levels of nesting and "
                f"{MAX_VALUES:,} values, with aliases expanded."
            )

        def child(key: Any, name: str | int) -> Any:
            # What a tag such as !!pairs makes has no lines.
            position = (node.lc.data or {}).get(key) if lines and hasattr(node, "lc") else None
            inherited = self.origins.get(at, origin) if lines else origin
            self.origins[(*at, name)] = f"{origin}:{position[0] + 1}" if position else inherited
            return self._plain(node[key], (*at, name), origin, lines=lines)

        if isinstance(node, Mapping):
            if lines and any(isinstance(key, int) and node[key] is None for key in node):
                # Between braces, YAML reads `lr: 0,1` as `lr: 0` and a key `1`.
                raise InputError(f"{self.where(at)}: a number has a comma; {COMMA_ADVICE}.")
            return {str(key): child(key, str(key)) for key in node}
        if isinstance(node, list | tuple):
            return [child(index, index) for index in range(len(node))]
        if isinstance(node, bool | ScalarBoolean):
            return bool(node)
        for kind in (int, float):
            if isinstance(node, kind):
                return kind(node)
        return None if node is None else str(node)


def is_range(node: Any, at: KeyPath) -> bool:
    """Whether the mapping at a key asks for that key to be searched."""
    # A whole section can only list alternatives, and a user's builder may have a key `step`.
    markers = _RANGE_KEYS if len(at) > 1 else {"values"}
    return isinstance(node, dict) and not markers.isdisjoint(node)


def leaves(tree: Any, at: KeyPath = ()) -> dict[str, Any]:
    """The values in nested mappings, by dotted key."""
    if not isinstance(tree, dict):
        return {dotted(at): tree}
    return {k: v for key, node in tree.items() for k, v in leaves(node, (*at, key)).items()}


def to_yaml(tree: dict[str, Any]) -> str:
    yaml, stream = YAML(), io.StringIO()
    yaml.default_flow_style = None
    yaml.width = 100
    yaml.dump(tree, stream)
    return stream.getvalue()


def _key_path(key: str) -> KeyPath:
    return tuple(int(part) if part.isdecimal() else part for part in key.strip().split("."))


def _keep_text(value: Any, text: str, at: KeyPath) -> Any:
    """`value`, which YAML made of `text`, with the names in it as they were written."""
    if at in _TEXT_KEYS:
        return value if isinstance(value, str | None) else YAML(typ="base").load(text)
    for *parents, key in (each[len(at) :] for each in _TEXT_KEYS if each[: len(at)] == at):
        own = _mapping_at(value, parents)
        if not isinstance(own.get(key), str | None):
            own[key] = _mapping_at(YAML(typ="base").load(text), parents).get(key, own[key])
    return value


def _mapping_at(tree: Any, path: Sequence[str]) -> dict[str, Any]:
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}


def _read_text(path: Path, source: str) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_BYTES // 1024} KiB.")
    try:
        return decoded(raw)
    except InputError as error:
        raise InputError(f"{source} {error}. Save it as UTF-8.") from None


def _load(text: str, source: str, *, lines: bool = True) -> Any:
    try:
        return YAML().load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f"{source}:{mark.line + 1}" if mark and lines else source
        problem = str(error.problem)
        if isinstance(error, DuplicateKeyError):
            problem = f"{problem.partition(' with value')[0]}; keep one of the two"
        elif "\\t" in problem:
            problem = "YAML does not allow tabs here; use spaces"
        elif "'`'" in problem:
            problem = "remove the ``` lines, which are Markdown and not YAML"
        elif re.search(r"^\s*//", text, re.MULTILINE):
            problem += ". A comment starts with #, not //"
        raise InputError(f"{where}: {problem}.") from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {MAX_DEPTH} levels deep.") from None
    except Exception as error:  # a misplaced tag raises anything at all
        raise InputError(f"{source}: not valid YAML: {cause_of(error)}.") from None
