"""Pretrained networks, by timm name, from Hugging Face, or from a folder. Never with random weights."""

import json
import re
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn

from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.weights import WEIGHTS, hub_file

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
            network = _from_timm(source, {}, hub_file(*files_of(source)[0]), pixels)
        else:
            config = json.loads(_file(source, "config.json").read_text())
            if config.get("model_type") == "dinov2":
                network = _from_dinov2(source, config, pixels)
            elif "architecture" in config:
                network = _from_timm(config["architecture"], config, _file(source, WEIGHTS), pixels)
            else:
                raise LearningError(f"{source} is neither a timm model nor a DINOv2. Choose another encoder.")
    except LearningError:
        raise
    except Exception as error:
        raise LearningError(
            f"The weights of {source} could not be loaded ({type(error).__name__}). "
            f"Its folder needs a config.json and a {WEIGHTS} that are whole."
        ) from error
    if not hasattr(network, "forward_intermediates"):
        raise LearningError(f"{source} does not give feature maps. Choose another encoder.")
    return network


def files_of(name: str) -> list[tuple[str, str]]:
    """What `load_network` fetches, as repositories on Hugging Face and files in them."""
    if "/" not in name:
        return [(str(_timm_config(name).hf_hub_id), WEIGHTS)]
    is_dinov2 = json.loads(hub_file(name, "config.json").read_text()).get("model_type") == "dinov2"
    return [(name, file) for file in (WEIGHTS, "config.json", *["preprocessor_config.json"] * is_dinov2)]


def _file(source: str | Path, name: str) -> Path:
    return source / name if isinstance(source, Path) else hub_file(source, name)


def _timm_config(name: str) -> Any:
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if config is None:
        raise LearningError(f"timm has no pretrained model named {name!r}. Choose another encoder.")
    return config


def _from_timm(name: str, saved: dict[str, Any], weights: Path, pixels: int) -> Any:
    """Given the file itself, so that timm neither calls out nor turns to a pickle."""
    options: dict[str, Any] = {"img_size": pixels} if _timm_config(name).fixed_input_size else {}
    described = saved.get("pretrained_cfg", {})
    overlay = {key: described[key] for key in ("mean", "std", "num_classes") if key in described}
    overlay |= {"file": str(weights), "custom_load": False}
    options = saved.get("model_args", {}) | options | {"num_classes": 0}
    return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)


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
    for name, tensor in load_file(_file(source, WEIGHTS)).items():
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
