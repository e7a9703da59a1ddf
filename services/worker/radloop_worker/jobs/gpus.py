"""One training job for each GPU, however many workers share the host; and one at a time where there is none."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from radloop.platform.settings import Settings
from radloop_worker.learning.device import choose_device

_without_a_gpu = threading.Semaphore(1)


def visible_gpus(settings: Settings) -> dict[str, str]:
    """By UUID, which is the same in every container: what CUDA_VISIBLE_DEVICES calls each."""
    if choose_device(settings.device).type != "cuda":
        return {}
    count = torch.cuda.device_count()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = listed.split(",") if listed else list(map(str, range(count)))
    return {str(torch.cuda.get_device_properties(at).uuid): names[at].strip() for at in range(count)}


@contextmanager
def training_slot(settings: Settings) -> Iterator[dict[str, str] | None]:
    """The variables that keep a subprocess to its GPU, or None if all are taken. A lock dies with its worker."""
    gpus = visible_gpus(settings)
    folder = settings.gpu_lock_dir or Path(tempfile.gettempdir())
    if not gpus and _without_a_gpu.acquire(blocking=False):
        try:
            yield {}
        finally:
            _without_a_gpu.release()
        return
    for uuid, name in reversed(gpus.items()):  # the first one also embeds and predicts
        try:
            held = FileLock(folder / f"radloop-gpu-{uuid}.lock", blocking=False).acquire()
        except Timeout:
            continue
        with held:
            yield {"CUDA_VISIBLE_DEVICES": name, "RADLOOP_DEVICE": "cuda"}
        return
    yield None
