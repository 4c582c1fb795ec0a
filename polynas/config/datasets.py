"""The `data` section, and what is known of each named data set without fetching it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from polynas.config.families import InputShape
from polynas.config.values import Count, Integer, NameOrNone, Number, OrNone, Section, Word
from polynas.errors import suggest

Medium = Literal["image", "audio", "vector"]
Fit = Literal["whole", "crop"]
Standardize = Literal["dataset", "image"]
ValueRange = tuple[float, float]  # black and white, in images of more than 8 bits

DEFAULT_SAMPLE_RATE = 16_000
LARGEST_IMAGE_SIZE = 1024
SampleRate = Annotated[Integer, Field(ge=1000, le=768_000)]


class Backbone(Section):
    """A frozen, pretrained network that turns a picture into a vector."""

    name: str  # on the Hugging Face Hub, or a folder
    sha256: str  # of its two files
    side: Count  # of its pictures
    mean: tuple[float, ...]
    std: tuple[float, ...]
    features: Count
    params: int
    flops: int
    licence: str | None
    copy_in: Annotated[Path | None, Field(exclude=True)] = None  # such as an exported bundle

    @property
    def output_shape(self) -> InputShape:
        return InputShape(self.features, 1, 1)


@dataclass(frozen=True)
class DatasetFacts:
    classes: int
    image_size: int
    channels: int = 3
    medium: Medium = "image"
    flippable: bool = True
    val_fraction: float = 0.1
    margin: float = 1.0  # images are stored this much larger than the network's input
    recipe: dict[str, Any] = field(default_factory=dict)  # where it differs from CIFAR-10's
    # A trained model brings its own. With None, each file goes by its type.
    value_range: ValueRange | Literal["measured"] | None = "measured"
    choices: tuple[str, ...] = ()  # a sentence for each key that was chosen to suit the files
    backbone: Backbone | None = None


_RESIZED_CROP_AND_FLIP = ["resized_crop", "flip"]

DATASETS = {
    "digits": DatasetFacts(
        classes=10,
        image_size=8,
        channels=1,
        flippable=False,
        val_fraction=0.2,
        recipe={"batch_size": 64, "augment": []},
    ),
    "mnist": DatasetFacts(
        classes=10, image_size=28, channels=1, flippable=False, recipe={"augment": ["crop"]}
    ),
    # The recipes below are Tables 9 to 11 of the paper's appendix.
    "cifar10": DatasetFacts(classes=10, image_size=32),
    "cifar100": DatasetFacts(classes=100, image_size=32, recipe={"label_smoothing": 0.4}),
    "stl10": DatasetFacts(classes=10, image_size=96),
    "tiny-imagenet": DatasetFacts(
        classes=200,
        image_size=64,
        recipe={
            "batch_size": 64,
            "schedule": "exponential",
            "label_smoothing": 0.6,
            "augment": _RESIZED_CROP_AND_FLIP,
        },
    ),
    "imagenet": DatasetFacts(
        classes=1000,
        image_size=224,
        val_fraction=0.02,
        margin=256 / 224,
        recipe={
            "epochs": 100,
            "batch_size": 256,
            "weight_decay": 1e-4,
            "augment": _RESIZED_CROP_AND_FLIP,
        },
    ),
    "flowers102": DatasetFacts(
        classes=102,
        image_size=128,
        margin=150 / 128,
        recipe={"batch_size": 64, "label_smoothing": 0.4, "augment": _RESIZED_CROP_AND_FLIP},
    ),
    "speech-commands": DatasetFacts(
        classes=35,
        image_size=32,
        channels=1,
        medium="audio",
        flippable=False,
        recipe={"augment": []},
    ),
}


def dataset_named(text: str) -> str | None:
    """The data set that `text` names, whatever its case and hyphens."""

    def letters(name: str) -> str:
        return re.sub(r"[-_ ]", "", name.lower())

    return next((name for name in DATASETS if letters(name) == letters(text)), None)


def as_dataset_name(value: Any) -> str:
    if name := dataset_named(str(value)):
        return name
    raise ValueError(
        f"unknown data set {value!r}. {suggest(value, DATASETS)} Your own files go in data.path"
    )


def _as_pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None


DatasetName = Annotated[str, BeforeValidator(as_dataset_name)]
ColumnName = Annotated[str, Field(coerce_numbers_to_str=True)]


LAYOUT_KEYS = (
    *("class_level", "merge_classes", "combine", "guess", "labels", "encoding", "file_folder"),
    *("file_column", "label_column", "split_column", "group_column", "group_pattern"),
)


class DataConfig(Section):
    """`identify` chooses the groups and `sample_rate` only if they are not given at all."""

    name: OrNone[DatasetName] = None
    path: Path | None = None
    image_size: OrNone[Annotated[Integer, Field(ge=1, le=LARGEST_IMAGE_SIZE)]] = None
    fit: Word[Fit] | None = None
    standardize: Word[Standardize] = "dataset"
    mirror: bool | None = None
    backbone: NameOrNone[str] = None
    unlabelled: NameOrNone[Path] = None
    guard: bool = True
    score_copies: bool = False
    merge_classes: bool | None = None
    train_per_class: OrNone[Count] = None
    val_fraction: OrNone[Annotated[Number, Field(gt=0, le=0.5)]] = None
    folds: OrNone[Annotated[Integer, Field(ge=2, le=20)]] = None
    sample_rate: OrNone[SampleRate] = None
    class_level: OrNone[Annotated[Integer, Field(ge=1, le=2)]] = None
    combine: bool = True  # class folders, tables and lists, each for what it knows
    guess: bool = False  # where there are two readings, as formats 1 and 2 did
    labels: NameOrNone[Path] = None
    encoding: str = "utf-8"
    file_folder: NameOrNone[Path] = None
    file_column: NameOrNone[ColumnName] = None
    label_column: NameOrNone[ColumnName | tuple[ColumnName, ...]] = None  # several are one-hot
    split_column: NameOrNone[ColumnName] = "auto"
    group_column: NameOrNone[ColumnName] = None
    group_pattern: NameOrNone[Annotated[str, AfterValidator(_as_pattern)]] = None

    @property
    def grouping(self) -> str | None:
        return self.group_column or self.group_pattern

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (
            (self.label_column,) if isinstance(self.label_column, str) else self.label_column or ()
        )

    @property
    def asks_for_labels(self) -> bool:
        return any((self.labels, self.file_column, self.label_column))

    @property
    def asks_for_a_table(self) -> bool:
        asks_for_splits = self.split_column not in ("auto", None)
        return self.asks_for_labels or asks_for_splits or bool(self.group_column)


class Task(NamedTuple):
    """All that must be known of the data to build a network and choose its recipe."""

    data: DataConfig
    facts: DatasetFacts

    @property
    def input_shape(self) -> InputShape:
        """Of the network that is trained."""
        return self.facts.backbone.output_shape if self.facts.backbone else self.sample_shape

    @property
    def has_vectors(self) -> bool:
        return self.facts.backbone is not None or self.facts.medium == "vector"

    @property
    def sample_shape(self) -> InputShape:
        size = self.data.image_size or self.facts.image_size
        return InputShape(self.facts.channels, size, size)

    @property
    def label(self) -> str:
        return str(self.data.path or self.data.name)
