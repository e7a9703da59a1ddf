"""The one place that chooses hardware and number format."""

import torch

from radloop_worker.learning.errors import LearningError


def choose_device(wanted: str = "auto") -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if wanted == "auto":
        wanted = next(name for name, there in available.items() if there)
    if not available[wanted]:
        raise LearningError(
            f"The device {wanted!r} was asked for, but this machine has none that PyTorch can use."
        )
    return torch.device(wanted)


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
