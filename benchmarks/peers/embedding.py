"""From stored file to stored vector, against plain PyTorch: eager float32, with the whole network. Needs RADLOOP_SAMPLE_DATA.

python -m benchmarks.peers.embedding
"""

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
import pydicom
import torch
from sqlalchemy import delete

from benchmarks import samples
from benchmarks.sites import radiographs
from benchmarks.timing import in_turns
from radloop.rules.jobs.attempt import Attempt
from radloop.tables.embeddings import Embedding
from radloop.tables.jobs import Job
from radloop.tables.projects import Project
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.encoder_choice import wanted_encoder
from radloop_worker.learning.backbone import DINOV2, PAPER_NETWORKS
from radloop_worker.learning.device import choose_device, fast_dtype
from radloop_worker.learning.networks import load_network
from tests.support.files import picture_file
from tests.support.site import Site

IMAGES = 64


def plain(name, paths, device):
    network = load_network(name, 224).eval().to(device)

    def load(path):
        pixels = (
            pydicom.dcmread(path).pixel_array
            if path.suffix == ".dcm"
            else cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        )
        small = cv2.resize(pixels, (224, 224), interpolation=cv2.INTER_AREA).astype(np.float32)
        return torch.from_numpy(small / small.max()).expand(3, -1, -1)

    @torch.no_grad()
    def embed():
        batches = (
            torch.stack([load(path) for path in paths[at : at + 32]]) for at in range(0, len(paths), 32)
        )
        np.save(
            paths[0].with_name("vectors.npy"),
            torch.cat([network(each.to(device)) for each in batches]).cpu().numpy(),
        )

    return embed


def ours(site, name, paths):
    project_id = site.project(encoder=name, encoder_pixels=224)
    for at in range(0, len(paths), 8):
        site.admin.upload_images(project_id, paths[at : at + 8])
    with site.backend.database.read() as db:
        job, project = db.get(Job, site.admin.start_cycle(project_id).id), db.get(Project, project_id)
    attempt = Attempt.claim(site.backend, job)
    encoder = wanted_encoder(attempt, project)
    site.backend.settings.embed_seconds_per_cycle = 3600

    def embed():
        with site.backend.database.write() as db:
            db.execute(delete(Embedding))
        (embedder := Embedder(attempt, project, encoder)).embed_for_a_while()
        assert embedder.embedded == len(paths)

    return embed


if __name__ == "__main__":
    device, films = (
        choose_device(),
        (samples.film("nih", row) for row in samples.rows("nih", "test")[:IMAGES]),
    )
    print(f"{device}, {fast_dtype(device)}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = stack.enter_context(closing(Site(data_dir=folder)))
        for kind, files in (
            ("2500 px.dcm", radiographs(IMAGES, 2500)),
            ("448 px.png", map(picture_file, films)),
        ):
            paths = [folder / f"{n} {kind}" for n in range(IMAGES)]
            for path, data in zip(paths, files, strict=True):
                path.write_bytes(data)
            for name in (PAPER_NETWORKS["densenet121"], DINOV2):
                times = in_turns(plain=plain(name, paths, device), ours=ours(site, name, paths))
                rates = ", ".join(f"{who} {IMAGES / took:.1f}/s" for who, took in times.items())
                print(f"{kind}, {name}: {rates}, {times['plain'] / times['ours']:.1f}x", flush=True)
