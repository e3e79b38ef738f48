"""The bundle: a model folder whose manifest names and hashes every other file in it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from vendsight.core.errors import BundleError, InputError, describe_invalid
from vendsight.core.files import sha256_file
from vendsight.core.nms import Suppression

FORMAT_VERSION = 2  # a bundle with no recogniser is still written as format 1, which every agent runs

MANIFEST = "manifest.json"
MODEL = "model.onnx"
PROBE = "probe.npz"
ARCHITECTURE = "architecture.json"
WEIGHTS = "weights.safetensors"

INT8_OPENVINO = "int8-openvino.onnx"
INT8_ONNXRUNTIME = "int8-onnxruntime.onnx"
REQUIRED_FILES = (MODEL, PROBE, ARCHITECTURE, WEIGHTS)
INT8_FILES = (INT8_OPENVINO, INT8_ONNXRUNTIME)  # each only if it was found as accurate as the model
RECOGNISER, GALLERY = RECOGNISER_FILES = "recogniser.onnx", "gallery.npz"  # both or neither
OPTIONAL_FILES = (*INT8_FILES, *RECOGNISER_FILES)
EDGE_FILES = (MODEL, PROBE, *OPTIONAL_FILES)  # all that a device may fetch


Level = Annotated[float, Field(gt=0, le=256)]
Levels = tuple[Level, Level, Level]  # blue, green, red


class FileEntry(BaseModel):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int = Field(ge=0)

    @classmethod
    def of(cls, path: Path) -> "FileEntry":
        return cls(sha256=sha256_file(path), size=path.stat().st_size)


class Certainty(BaseModel):
    """What it takes to charge for a name, measured on poses that the version did not train on.

    The defaults are for a bundle that was never measured so.
    """

    model_config = ConfigDict(frozen=True)

    confidence: float = Field(0.8, gt=0, le=1)  # the detector's
    likeness: float = 1.0  # the recogniser's: a product that is not in the gallery hardly ever scores this much
    plausible: float = 0.5  # a product nearly always scores this much against its own views
    lead: float = 0.2  # over the next product


class Pictured(BaseModel):
    """What a version has made of the operator's pictures of one product. Their edition rises whenever they change."""

    model_config = ConfigDict(frozen=True)

    viewed: int = 0  # the edition that was last looked at
    views: int = 0  # how many of them were of use: the product's last views in the gallery
    tried: int = 0  # the edition that the detector last trained on
    learnt: int = 0  # and the last that it learnt


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = 1
    architecture: str
    names: list[str] = Field(min_length=1)
    imgsz: int = Field(ge=32, le=4096)  # the input's long side; the short side follows the camera
    strides: list[Annotated[int, Field(ge=1)]] = Field(min_length=1)  # of the output maps
    bins: int = Field(ge=1)  # for the distance to each side of a box
    thresholds: list[Annotated[float, Field(gt=0, le=1)]]  # one for each name
    nms: Suppression = Suppression()
    certainty: Certainty = Certainty()
    light: tuple[Levels, Levels] | None = None  # of the training pictures' darkest places, and of their shelf
    weak_classes: list[str] = []  # weakest first
    pictured: dict[str, Pictured] = {}  # by class name, which need not be among `names`
    parent: str | None = None  # SHA-256 of the manifest that this one was tuned from
    metrics: dict[str, float] = {}
    class_scores: dict[str, float] = {}  # AP50-95, on base validation where it shows the class
    files: dict[str, FileEntry]

    @model_validator(mode="after")
    def _is_consistent(self) -> "Manifest":
        if len(set(self.names)) != len(self.names):
            raise ValueError("class names repeat")
        if len(self.thresholds) != len(self.names):
            raise ValueError(f"expected {len(self.names)} thresholds, got {len(self.thresholds)}")
        if set(self.files) - set(OPTIONAL_FILES) != set(REQUIRED_FILES):
            raise ValueError(f"expected the files {sorted(REQUIRED_FILES)}, got {sorted(self.files)}")
        if (RECOGNISER in self.files) != (GALLERY in self.files):
            raise ValueError(f"{RECOGNISER} and {GALLERY} come together")
        return self

    @property
    def stride(self) -> int:
        """The input's sides are multiples of this."""
        return max(self.strides)

    def pictures_of(self, name: str) -> Pictured:
        return self.pictured.get(name, Pictured())

    def not_yet_viewed(self, editions: Mapping[str, int]) -> list[str]:
        return sorted(name for name, edition in editions.items() if self.pictures_of(name).viewed != edition)

    def output_shapes(self, input_wh: tuple[int, int]) -> list[tuple[int, ...]]:
        grids = [(1, input_wh[1] // stride, input_wh[0] // stride) for stride in self.strides]
        return [(*grid, channels) for grid in grids for channels in (4 * self.bins, len(self.names))]

    @classmethod
    def parse(cls, data: bytes, where: str = MANIFEST) -> "Manifest":
        try:
            fields = json.loads(data)
            if isinstance(fields, dict) and fields.get("format_version") not in range(1, FORMAT_VERSION + 1):
                raise BundleError(
                    f"{where}: bundle format {fields.get('format_version')}, "
                    f"but this Vendsight reads 1 to {FORMAT_VERSION}"
                )
            return cls.model_validate(fields)
        except ValidationError as error:
            raise BundleError(f"{where}: {describe_invalid(error)}") from None
        except (ValueError, RecursionError) as error:
            raise BundleError(f"{where}: not JSON ({error})") from None

    def save(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=1), encoding="utf-8")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    fetch: Callable[[str], None] | None = None  # gets a file by name, for a device that takes only what it runs

    @classmethod
    def open(cls, folder: str | Path) -> "Bundle":
        folder = Path(folder)
        if not (folder / MANIFEST).is_file():
            hint = "; make one from it with `vendsight export`" if folder.suffix == ".pt" else ""
            raise BundleError(f"{folder} is not a bundle (a folder with a {MANIFEST}){hint}")
        return cls(folder, Manifest.parse((folder / MANIFEST).read_bytes(), str(folder / MANIFEST)))

    @property
    def sha256(self) -> str:
        """Identifies the whole bundle, since the manifest hashes the rest."""
        return sha256_file(self.folder / MANIFEST)

    def verified(self, name: str) -> Path:
        """The path of one file, after checking it against the manifest."""
        path = self.folder / name
        if self.fetch:
            self.fetch(name)
        if not path.is_file():
            raise BundleError(f"{path} is missing from the bundle")
        if sha256_file(path) != self.manifest.files[name].sha256:
            raise BundleError(f"{path} does not match the SHA-256 in its manifest: it is damaged or altered")
        return path


def check_output(folder: Path) -> None:
    """Refuse to write a bundle over anything but an empty folder or another bundle."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; a bundle is a folder")
    if not folder.exists():
        return
    present = {path.name for path in folder.iterdir()}
    if folder.resolve() == Path.cwd() or (present and present - set(OPTIONAL_FILES) != {MANIFEST, *REQUIRED_FILES}):
        raise InputError(f"{folder} is in use for more than a bundle; give a new folder")
