"""Pretrained models from Hugging Face."""

import os
from pathlib import Path

from vendsight.core.errors import StateError

IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of RGB from 0 to 1


def hub_file(repository: str, name: str) -> Path:
    """The hub is asked only for a file that is not here yet. `repository` may also be a folder."""
    if (local := Path(repository) / name).is_file():
        return local
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub's client and its HTTP client each have their own
        raise StateError(f"could not download {repository} from Hugging Face: {str(error).splitlines()[0]}") from None
