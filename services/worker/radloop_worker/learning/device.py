"""The one place that chooses hardware and number format."""

from functools import cache

import torch

from radloop_worker.learning.errors import LearningError

_NO_GPU = ("no NVIDIA driver", "No CUDA GPUs", "not compiled with CUDA")
_REQUIREMENT = "The default PyTorch needs NVIDIA driver 580 or later, and compute capability 7.5 or later."


def choose_device(wanted: str = "auto") -> torch.device:
    if wanted == "cpu":
        return torch.device(wanted)
    available = {"cuda": _cuda_error() is None, "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, there in available.items() if there)
    if not available[wanted]:
        said = f"The device {wanted!r} was asked for, but this machine has none that PyTorch can use."
        raise LearningError(f"{said} {gpu_fault(wanted) or ''}".strip())
    return torch.device(wanted)


def gpu_fault(wanted: str) -> str | None:
    """Why CUDA does not work, if it was asked for or there is a GPU."""
    error = _cuda_error() if wanted in ("auto", "cuda") else None
    if error is None or (wanted == "auto" and any(words in error for words in _NO_GPU)):
        return None
    return f"{_REQUIREMENT} It says: {error}"


@cache
def _cuda_error() -> str | None:
    """From a real kernel: PyTorch calls a card available even if it has no code for it."""
    try:
        torch.ones(1, device="cuda").item()
    except (RuntimeError, AssertionError) as error:
        return None if is_out_of_memory(error) else str(error).splitlines()[0]
    return None


def default_preset(device: torch.device) -> str:
    return "gpu" if device.type == "cuda" else "cpu"


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return torch.float32


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) is torch.bfloat16)


def is_out_of_memory(error: BaseException) -> bool:
    """On a GPU. cuDNN, cuBLAS and MPS say so only in their messages."""
    said = ("out of memory", "_STATUS_ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(words in str(error) for words in said)
