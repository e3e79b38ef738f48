import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from support.paths import ROOT, SHARED

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
pytest_plugins = ["support.engines", "support.fleet"]


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test reads or writes the user's own Vendsight folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("VENDSIGHT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def short_path():
    """A folder whose path leaves room for a Unix socket's name."""
    with tempfile.TemporaryDirectory(prefix="vs") as name:
        yield Path(name)


@pytest.fixture(scope="session")
def drawn(request, private_folders):
    """The demo's two datasets and its model, kept between runs until the code that makes them changes."""
    from vendsight.cli.demo.run import prepare
    from vendsight.cli.simulation.scenario import Scenario
    from vendsight.core.bundle import Bundle, Certainty

    makers = [
        "cli/vendsight/cli/demo",
        *(f"trainer/vendsight/trainer/{part}" for part in ("models", "recognition", "scenes", "training")),
    ]
    sources = sorted(path for maker in makers for path in (ROOT / maker).glob("*.py"))
    folder = (
        request.config.cache.mkdir("drawn") / hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
    )
    with FileLock(folder.parent.with_suffix(".lock")):
        if not (folder / "start").exists():
            shutil.rmtree(folder.parent)
            prepare(folder, seed=0)
            # So short a training leaves a product or two just at the bar, on one side or the other by the processor.
            manifest = Bundle.open(folder / "start").manifest
            manifest.model_copy(update={"certainty": Certainty(confidence=0.6)}).save(folder / "start")
    return Scenario(folder / "start", folder / "base" / "data.yaml", folder / "field" / "data.yaml")


@pytest.fixture(scope="session")
def detector(drawn):
    from vendsight.core import Detector

    return Detector.load(drawn.bundle, "cpu")


@pytest.fixture(scope="session")
def encoder(private_folders):
    from vendsight.core.errors import StateError
    from vendsight.trainer.recognition.encoder import encoder_file

    try:
        return encoder_file()
    except StateError as error:
        pytest.skip(f"needs the recogniser's model: {error}")


@pytest.fixture(scope="session")
def recognising(drawn, encoder, tmp_path_factory):
    """The demo's model with a recogniser, whose gallery lacks one look-alike that the detector knows."""
    from support.shelves import UNSEEN
    from vendsight.core.bundle import Bundle
    from vendsight.trainer.datasets.reader import read_dataset
    from vendsight.trainer.recognition.naming import Naming
    from vendsight.trainer.scenes.library import Library

    folder = shutil.copytree(drawn.bundle, tmp_path_factory.mktemp("recognising") / "bundle")
    manifest = Bundle.open(folder).manifest
    library = Library(read_dataset(drawn.data).splits["train"][:12], manifest.imgsz, manifest.stride)
    library.showings = [each for each in library.showings if manifest.names[each.class_id] != UNSEEN]
    Naming.learn(library, manifest.names, True).write(folder, manifest, manifest.certainty.confidence).save(folder)
    return folder


@pytest.fixture(scope="session")
def cabinet_data():
    if not (SHARED / "cabinet").exists():
        pytest.skip("needs the real cabinet's recordings in ../shared/data, which are not part of the project")
    return SHARED / "cabinet"


@pytest.fixture(scope="session")
def variants(drawn, tmp_path_factory):
    """Bundles with changed weights: `twin` and `triplet` see the same, and `blind` sees nothing."""
    from variants import shifted

    folder = tmp_path_factory.mktemp("variants")
    shifts = {"twin": 0.05, "triplet": 0.1, "blind": -12}
    return {name: shifted(drawn.bundle, folder / name, shift) for name, shift in shifts.items()}


@pytest.fixture(scope="session")
def snacks():
    if not (SHARED / "snacks").exists():
        pytest.skip("needs the snack photographs in ../shared/data, which are not part of the project")
    return SHARED / "snacks"


@pytest.fixture(scope="session")
def lab(snacks, tmp_path_factory):
    from support.commands import vendsight

    folder = tmp_path_factory.mktemp("lab") / "bundle"
    vendsight(
        "export", snacks / "yolo11n-lab.pt", "--data", snacks / "lab" / "data.yaml", "-o", folder, "--no-recogniser"
    )
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A drawn dataset of a few images, for tests that only need one to exist."""
    import numpy as np

    from vendsight.cli.demo.cabinet import write_dataset

    return write_dataset(tmp_path_factory.mktemp("tiny"), np.random.default_rng(0), False, train=8, val=3)
