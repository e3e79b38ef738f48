"""Getting trained weights: from an Ultralytics checkpoint, a bundle, or the makers' pretrained models."""

import shutil
import urllib.request
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors.torch import load_file

from vendsight.core.bundle import ARCHITECTURE, WEIGHTS, Bundle
from vendsight.core.errors import BundleError, InputError, describe_invalid
from vendsight.core.files import atomic_file
from vendsight.core.settings import cache_folder
from vendsight.trainer.datasets.collector import clean_name
from vendsight.trainer.models.architecture import Architecture
from vendsight.trainer.models.network import Network
from vendsight.trainer.models.stock import quiet, tasks

PRETRAINED_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def from_bundle(bundle: Bundle) -> Network:
    try:
        architecture = Architecture.model_validate_json(bundle.verified(ARCHITECTURE).read_bytes())
    except ValidationError as error:
        raise BundleError(f"{bundle.folder / ARCHITECTURE}: {describe_invalid(error)}") from None
    network = Network(architecture, bundle.manifest.names)
    network.load_state_dict(load_file(bundle.verified(WEIGHTS)))
    return network


def from_checkpoint(path: Path) -> tuple[Network, int]:
    """The network in an Ultralytics `.pt`, and the input size that it was trained at."""
    saved = _unpickle(path)
    model: Any = saved.get("ema") or saved.get("model")
    if not isinstance(getattr(model, "yaml", None), dict):
        raise InputError(f"{path} holds no Ultralytics model")
    names = [clean_name(name) for name in (model.names.values() if isinstance(model.names, dict) else model.names)]
    if len(set(names)) != len(names):
        raise InputError(f"{path}: two classes share a name, and classes are matched by name")
    name = Path(str(model.yaml.get("yaml_file") or path.name)).stem
    try:
        network = Network(Architecture(name=name, layout=model.yaml), names)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    weights, wanted = model.float().state_dict(), network.state_dict()
    if any(key not in weights or weights[key].shape != value.shape for key, value in wanted.items()):
        raise InputError(f"{path} was fused, pruned or changed after training, so a round could not tune it")
    network.load_state_dict({key: weights[key] for key in wanted})
    _check_same_output(network, model, path)
    imgsz = (saved.get("train_args") or {}).get("imgsz") or 640
    return network, int(max(imgsz) if isinstance(imgsz, list | tuple) else imgsz)


def from_any(path: Path) -> Network:
    return from_bundle(Bundle.open(path)) if path.is_dir() else from_checkpoint(path)[0]


def download_pretrained(architecture: Architecture, url: str = PRETRAINED_URL) -> Path:
    path = cache_folder() / "pretrained" / str(architecture.pretrained)
    if not path.exists():
        try:
            with urllib.request.urlopen(f"{url}/{path.name}", timeout=30) as response, atomic_file(path) as file:
                shutil.copyfileobj(response, file)
                if response.length:
                    raise OSError("the download was cut short")
        except OSError as error:
            raise InputError(
                f"could not download the pretrained weights {url}/{path.name} ({error}). "
                "Give a checkpoint with --weights, or train with --from-scratch."
            ) from None
    return path


def carry_over(source: Network, target: Network) -> float:
    """Copy every layer that fits, and the class rows whose names match. Returns the share of weights copied."""
    known, state = source.state_dict(), target.state_dict()
    prefix = f"model.{len(target.model) - 1}.cv3"
    class_layers = {f"{prefix}.{level}.2.{kind}" for level in range(len(target.strides)) for kind in ("weight", "bias")}
    rows = [(row, source.names.index(name)) for row, name in enumerate(target.names) if name in source.names]
    copied = 0
    for key, value in state.items():
        if key in class_layers and key in known and known[key].shape[1:] == value.shape[1:]:
            for row, source_row in rows:
                value[row] = known[key][source_row]
                copied += value[row].numel()
        elif key in known and known[key].shape == value.shape:
            value.copy_(known[key])
            copied += value.numel()
    return copied / sum(value.numel() for value in state.values())


def with_classes(network: Network, names: list[str]) -> Network:
    """The same detector for other classes. It as yet finds nothing of one that it did not have."""
    if names == network.names:
        return network
    built_for = network.architecture.built_for or len(network.names)
    other = Network(network.architecture.model_copy(update={"built_for": built_for}), names)
    for branch in other.head.cv3:
        torch.nn.init.zeros_(branch[-1].weight)
    carry_over(network, other)
    return other


def _unpickle(path: Path) -> dict[str, Any]:
    """A `.pt` is a pickle, so only known model classes may be built from it."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() != ".pt":
        raise InputError(f"{path}: expected an Ultralytics .pt checkpoint")
    try:
        with quiet():
            return tasks.torch_safe_load(str(path.resolve()), safe_only=True)[0]
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is damaged, or holds more than a stock Ultralytics model ({type(error).__name__})"
        ) from error


def _check_same_output(network: Network, model: Any, path: Path) -> None:
    """The network was rebuilt from the layout; an edited or very old checkpoint might compute something else."""
    image = torch.randint(256, (1, 128, 128, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        theirs = model.eval()(image.flip(3).permute(0, 3, 1, 2) / 255)[1]
        ours = network.eval()(image).logits.transpose(1, 2)
    if not torch.allclose(theirs.get("one2many", theirs)["scores"], ours, atol=1e-2, rtol=1e-3):
        raise InputError(f"{path} computes something other than its layout describes, so it cannot be imported")
