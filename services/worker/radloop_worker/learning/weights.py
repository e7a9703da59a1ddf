"""Where pretrained weights come from: the folder in RADLOOP_WEIGHTS_DIR alone, or else Hugging Face, once."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from radloop_worker.learning.errors import LearningError

FOLDER_VARIABLE = "RADLOOP_WEIGHTS_DIR"
WEIGHTS = "model.safetensors"


def weights_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get(FOLDER_VARIABLE)) else None


def hub_file(repository: str, name: str) -> Path:
    """A copy that is at hand is never checked for updates: that would be a call out, and could change a model."""
    if folder := weights_folder():
        if (path := folder / repository / name).is_file():
            return path
        raise LearningError(
            f"{FOLDER_VARIABLE} lacks the weights of {repository}. On a machine with internet access, run "
            f"`radloop weights FOLDER --encoder {repository}`, and copy the folder here."
        )
    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:
        raise LearningError(
            f"The weights of {repository} could not be fetched from huggingface.co ({type(error).__name__}). Check the "
            "name; or run `radloop weights FOLDER` where there is internet access, "
            f"and set {FOLDER_VARIABLE} to a copy."
        ) from error
