"""Writing a network as a bundle, with thresholds and scores measured on the exported file."""

import io
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from vendsight.core import bundle
from vendsight.core.arrays import Image
from vendsight.core.bundle import FileEntry, Manifest
from vendsight.core.detector import Detector
from vendsight.core.errors import InputError
from vendsight.core.files import atomic_folder
from vendsight.core.images import size_of
from vendsight.core.letterbox import Letterbox
from vendsight.core.probe import Probe
from vendsight.core.progress import Progress
from vendsight.trainer.datasets.dataset import Dataset
from vendsight.trainer.evaluation.scoring import Evaluation, load_scenes, observe, score, weakest_first
from vendsight.trainer.evaluation.thresholds import choose_thresholds
from vendsight.trainer.models.checkpoint import from_checkpoint
from vendsight.trainer.models.int8 import add_int8
from vendsight.trainer.models.network import Network
from vendsight.trainer.recognition.calibration import detector_confidence
from vendsight.trainer.recognition.naming import Naming
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.scene import Scene

_PROBE_SIDE = 1280  # at most
_IMAGES_FOR_VIEWS = 5000


class Served(nn.Module):
    """The network as the ONNX file has it: a uint8 BGR image in, the head's raw maps out."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.fused().cpu().to(memory_format=torch.contiguous_format)
        for weight in list(self.network.parameters())[1:]:  # the first is scaled too small for it
            weight.data = weight.data.half().float()  # half of each number is then zeros, which updates do not send
        self.eval()

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.network.maps(self.network.levels(self.network.run_layers(image)))


def export_bundle(
    network: Network,
    imgsz: int,
    folder: Path,
    validation: Callable[[], Iterable[Scene]],
    names: list[str],
    field: Iterable[Scene] = (),
    parent: str | None = None,
    int8: bool = False,
    naming: Naming | None = None,
) -> list[Evaluation]:
    """Write the bundle, and return its scores on `validation` and on `field` if given. Their class ids index `names`.

    Thresholds, certainty and weak classes are chosen on both together.
    """
    bundle.check_output(folder)
    probe_scene = max((scene for scene, _ in zip(validation(), range(8), strict=False)), key=lambda s: len(s.xyxy))
    with atomic_folder(folder) as draft:
        manifest = write_files(network, imgsz, draft, probe_scene.image)
        detector = Detector.load(draft, "cpu")
        sets = [outcomes for scenes in (validation(), field) if (outcomes := observe(detector, scenes))]
        together = [outcome for outcomes in sets for outcome in outcomes]
        thresholds = choose_thresholds(together, len(network.names))
        scores = [score(outcomes, names, thresholds) for outcomes in sets]
        measured = {
            "thresholds": [round(float(value), 3) for value in thresholds],
            "weak_classes": [name for name in weakest_first(*scores) if name in network.names],
            "metrics": scores[0].headline(),
            "class_scores": {
                c.name: round(c.ap50_95, 4) for s in scores[::-1] for c in s.classes if c.ap50_95 is not None
            },
            "parent": parent,
        }
        manifest = (naming or Naming()).write(draft, manifest, detector_confidence(together))
        manifest.model_copy(update=measured).save(draft)
        if int8:
            add_int8(draft, [validation], names)
    return scores


def export_checkpoint(
    weights: Path, dataset: Dataset, folder: Path, imgsz: int | None, recogniser: bool, progress: Progress
) -> Evaluation:
    bundle.check_output(folder)
    network, trained_at = from_checkpoint(weights)
    dataset, stride = dataset.matched_to(network.names), max(network.strides)
    validation = partial(load_scenes, dataset.for_scoring(), progress)
    imgsz = -(-trained_at // stride) * stride if imgsz is None else imgsz  # Ultralytics rounds up too
    check_imgsz(imgsz, stride)
    examples = dataset.splits.get("train") or dataset.for_scoring()
    library = Library(examples[:: len(examples) // _IMAGES_FOR_VIEWS + 1], imgsz, stride, progress)
    library.showings = [showing for showing in library.showings if showing.class_id < len(network.names)]
    naming = Naming.learn(library, dataset.names, recogniser, progress)
    return export_bundle(network, imgsz, folder, validation, dataset.names, int8=True, naming=naming)[0]


def check_imgsz(imgsz: int, stride: int) -> None:
    if imgsz % stride or not 2 * stride <= imgsz <= 4096:
        raise InputError(f"the input size must be a multiple of {stride} from {2 * stride} to 4096, got {imgsz}")


def write_files(network: Network, imgsz: int, folder: Path, probe_frame: Image) -> Manifest:
    """A bundle that runs, but has not been measured."""
    stride = max(network.strides)
    check_imgsz(imgsz, stride)
    served = Served(network)
    image = Letterbox.fit(size_of(probe_frame), min(imgsz, _PROBE_SIDE), stride).apply(probe_frame)
    batch = torch.from_numpy(image)[None]
    with torch.no_grad():
        outputs = [output.numpy() for output in served(batch)]
    Probe.record(image, outputs, network.strides).save(folder / bundle.PROBE)
    (folder / bundle.MODEL).write_bytes(_to_onnx(served, batch))
    (folder / bundle.ARCHITECTURE).write_text(network.architecture.model_dump_json(), encoding="utf-8")
    weights = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    (folder / bundle.WEIGHTS).write_bytes(save(weights))
    manifest = Manifest(
        architecture=network.architecture.name,
        names=network.names,
        imgsz=imgsz,
        strides=network.strides,
        bins=network.head.reg_max,
        thresholds=[0.5] * len(network.names),
        nms=network.architecture.suppression,
        files={name: FileEntry.of(folder / name) for name in bundle.REQUIRED_FILES},
    )
    manifest.save(folder)
    return manifest


def _to_onnx(served: Served, batch: Tensor) -> bytes:
    file = io.BytesIO()
    names = [f"{kind}{level}" for level in range(len(served.network.strides)) for kind in ("sides", "classes")]
    grids = {name: {1: f"rows{name[-1]}", 2: f"columns{name[-1]}"} for name in names}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            served,
            (batch,),
            file,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=names,
            dynamic_axes={"image": {1: "height", 2: "width"}, **grids},
            opset_version=17,
            dynamo=False,  # the tracing exporter takes seconds, and a round waits for it
        )
    return file.getvalue()
