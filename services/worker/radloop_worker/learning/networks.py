"""Pretrained networks, by timm name, from Hugging Face, or from a folder. Never with random weights."""

import json
import re
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn

from radloop_worker.learning.errors import LearningError

# From the names in transformers' DINOv2 to those in timm's.
_RENAMED = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


def load_network(source: str | Path, pixels: int) -> Any:
    """`source` is a timm name, `owner/name` on Hugging Face, or a folder with config.json and model.safetensors."""
    try:
        if isinstance(source, str) and "/" not in source:
            network = _from_timm(source, source, pixels)
        else:
            config = json.loads(_file(source, "config.json").read_text())
            if config.get("model_type") == "dinov2":
                network = _from_dinov2(source, config, pixels)
            elif "architecture" in config:
                _file(source, "model.safetensors")  # so that timm never turns to a pickle
                prefix = "local-dir" if isinstance(source, Path) else "hf-hub"
                network = _from_timm(f"{prefix}:{source}", config["architecture"], pixels)
            else:
                raise LearningError(f"{source} is neither a timm model nor a DINOv2. Choose another encoder.")
    except LearningError:
        raise
    except Exception as error:
        remedy = "The worker needs to reach huggingface.co once, or a copy of its cache in HF_HOME."
        if isinstance(source, Path):
            remedy = "The folder needs config.json and model.safetensors."
        raise LearningError(
            f"The weights of {source} could not be loaded ({type(error).__name__}). {remedy}"
        ) from error
    if not hasattr(network, "forward_intermediates"):
        raise LearningError(f"{source} does not give feature maps. Choose another encoder.")
    return network


def _file(source: str | Path, name: str) -> Path:
    return (
        (source / name).resolve(strict=True)
        if isinstance(source, Path)
        else Path(hf_hub_download(source, name))
    )


def _from_timm(name: str, architecture: str, pixels: int) -> Any:
    try:
        config = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if config is None:
        raise LearningError(f"timm has no pretrained model named {architecture!r}. Choose another encoder.")
    size: dict[str, Any] = {"img_size": pixels} if config.fixed_input_size else {}
    return timm.create_model(name, pretrained=True, num_classes=0, **size)


def _from_dinov2(source: str | Path, config: dict[str, Any], pixels: int) -> Any:
    """Saved by transformers, as microsoft/rad-dino is. The architecture is one that timm has."""
    network: Any = VisionTransformer(
        img_size=pixels,
        patch_size=config["patch_size"],
        embed_dim=config["hidden_size"],
        depth=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        mlp_ratio=config["mlp_ratio"],
        init_values=1.0,
        num_classes=0,
    )
    weights = {}
    for name, tensor in load_file(_file(source, "model.safetensors")).items():
        for old, new in _RENAMED.items():
            name = re.sub(old, new, name)
        weights[name] = tensor
    del weights["mask_token"]
    for block in range(config["num_hidden_layers"]):
        for kind in ("weight", "bias"):
            parts = [
                weights.pop(f"blocks.{block}.attention.attention.{p}.{kind}")
                for p in ("query", "key", "value")
            ]
            weights[f"blocks.{block}.attn.qkv.{kind}"] = torch.cat(parts)
    network.load_state_dict(checkpoint_filter_fn(weights, network))
    preprocessing = json.loads(_file(source, "preprocessor_config.json").read_text())
    network.pretrained_cfg = {"mean": preprocessing["image_mean"], "std": preprocessing["image_std"]}
    return network
