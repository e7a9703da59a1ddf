"""Packs what `python -m benchmarks.gpu` needs on a machine with no network, in files of under 50 MB each.

python -m benchmarks.gpu.bundle FOLDER
"""

import os
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from benchmarks import cagan_transfer, projected_gan
from benchmarks.gpu import classifiers
from benchmarks.samples import file_of, rows
from radloop_worker.learning.backbone import DINOV2, PAPER_NETWORKS
from radloop_worker.learning.generators.projected.discriminators import NETWORK as EFFICIENTNET
from radloop_worker.learning.generators.quality import INCEPTION
from radloop_worker.learning.networks import files_of
from radloop_worker.learning.weights import FOLDER_VARIABLE, WEIGHTS, hub_file

# Layers that these runs never reach are packed as zeros, which take no room.
_UNUSED = re.compile(r"blocks\.(8|9|10|11)\.|features\.2\d\.|(pre_logits|head|fc|classifier|AuxLogits)\.")
_CAGAN_NETWORKS = [PAPER_NETWORKS["resnet18"], PAPER_NETWORKS["vgg16"]]


def contents():
    """Each bundle's networks and image files."""

    def files(name, table, folder="images"):
        return [file_of(name, row, folder) for row in table]

    def labelled(name):
        return files(name, rows(name, "training")[: cagan_transfer.LABELLED])

    outlined = rows("lung-masks", "training")
    bacterial = projected_gan.bacterial_rows
    return {
        "classifiers": (
            [DINOV2, PAPER_NETWORKS["densenet121"]],
            files("pneumonia", classifiers.table("training") + classifiers.table("test")),
        ),
        "cagan-pneumonia": (
            _CAGAN_NETWORKS,
            labelled("pneumonia") + files("lung-masks", outlined) + files("lung-masks", outlined, "masks"),
        ),
        "cagan-nih": (_CAGAN_NETWORKS, labelled("nih")),
        "projected-gan": (
            [EFFICIENTNET, INCEPTION],
            files(
                "pneumonia",
                bacterial("training", projected_gan.REAL) + bacterial("development", projected_gan.MEASURED),
            ),
        ),
    }


def pack(path, networks, files):
    data = Path(os.environ["RADLOOP_SAMPLE_DATA"])
    tables = {file.parents[1] / "labels.csv" for file in files}
    arrays = {f"data:{file.relative_to(data)}": np.fromfile(file, np.uint8) for file in (*files, *tables)}
    for network in networks:
        [(repository, file)] = files_of(network)
        for name, tensor in load_file(hub_file(repository, file)).items():
            kept = torch.zeros_like(tensor) if _UNUSED.match(name) else tensor
            # bfloat16, which is what convolutions get in any case. Its exponents deflate well when they lie together.
            packed = kept.bfloat16()[..., None].view(torch.uint8).movedim(-1, 0) if kept.dim() > 1 else kept
            arrays[f"{repository}:{name}"] = packed.contiguous().numpy()
    np.savez_compressed(path, **arrays)


def unpack(path, folder):
    """And points this process at the weights and the films."""
    weights = defaultdict(dict)
    for key, array in np.load(path).items():
        owner, name = key.split(":")
        if owner == "data":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            array.tofile(folder / name)
            continue
        tensor = torch.from_numpy(array)
        if tensor.dim() > 1:
            tensor = tensor.movedim(0, -1).contiguous().view(torch.bfloat16)[..., 0]
        weights[owner][name] = tensor
    for repository, tensors in weights.items():
        (folder / repository).mkdir(parents=True)
        save_file(tensors, folder / repository / WEIGHTS)
    os.environ["RADLOOP_SAMPLE_DATA"] = os.environ[FOLDER_VARIABLE] = str(folder)


if __name__ == "__main__":
    (output := Path(sys.argv[1])).mkdir(exist_ok=True)
    for title, (its_networks, its_files) in contents().items():
        pack(bundle := output / f"{title}.npz", its_networks, its_files)
        print(f"{bundle}: {bundle.stat().st_size / 1e6:.0f} MB")
