"""`radloop weights`: every pretrained network that a recipe can ask for, in one folder."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from radloop.files import replacing
from radloop.schemas.projects import DEFAULT_ENCODER
from radloop_worker.learning.backbone import DINOV2, PAPER_NETWORKS
from radloop_worker.learning.errors import LearningError
from radloop_worker.learning.generators.projected import discriminators
from radloop_worker.learning.generators.quality import INCEPTION
from radloop_worker.learning.networks import files_of, load_network
from radloop_worker.learning.weights import FOLDER_VARIABLE, hub_file, weights_folder

NETWORKS = sorted({DEFAULT_ENCODER, DINOV2, *PAPER_NETWORKS.values(), discriminators.NETWORK, INCEPTION})


def gather(folder: Path, encoders: list[str]) -> None:
    os.environ.pop(FOLDER_VARIABLE, None)
    for network in (*NETWORKS, *encoders):
        print(network, flush=True)
        for repository, name in files_of(network):
            (target := folder / repository / name).parent.mkdir(parents=True, exist_ok=True)
            with hub_file(repository, name).open("rb") as source, replacing(target) as copy:
                shutil.copyfileobj(source, copy)
            target.chmod(0o644)  # public weights, for workers that run as another user
    os.environ[FOLDER_VARIABLE] = str(folder)
    for encoder in encoders:
        load_network(encoder, 224)  # one that cannot serve is found out here, and not behind the air gap
    with (folder / "SHA256SUMS").open("w") as sums:
        for path in sorted(path for path in folder.glob("*/*/*") if path.is_file()):
            with path.open("rb") as file:
                sums.write(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.relative_to(folder)}\n")
    print(f"Copy {folder} to each worker, and set {FOLDER_VARIABLE} to it.")


def lacking() -> list[str]:
    """Those that the weights folder should have and does not."""
    folder = weights_folder()
    return [
        each
        for each in NETWORKS
        if folder and not all((folder / Path(*file)).is_file() for file in files_of(each))
    ]


if __name__ == "__main__":
    try:
        gather(Path(sys.argv[1]), sys.argv[2:])
    except (LearningError, OSError) as error:
        sys.exit(f"radloop: {error}")
