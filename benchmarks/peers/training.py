"""Fine-tuning steps against a plain float32 eager loop, on whichever device there is. Needs RADLOOP_SAMPLE_DATA.

python -m benchmarks.peers.training [--steps 20]
"""

import argparse
from dataclasses import replace

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks import samples
from benchmarks.timing import seconds
from radloop_worker.learning.backbone import PAPER_NETWORKS, Backbone, square
from radloop_worker.learning.device import choose_device, default_preset
from radloop_worker.learning.finetune import PRESETS, FineTuning, augment
from radloop_worker.learning.networks import load_network

NETWORK = PAPER_NETWORKS["densenet121"]


def films(part, count, side):
    rows = samples.rows("pneumonia", part)[:count]
    ill = [["normal" not in row["findings"].lower()] for row in rows]
    return np.stack([square(samples.film("pneumonia", row), side) for row in rows]), np.array(ill, np.int8)


def main(steps):
    device, rng = choose_device(), np.random.default_rng(0)
    preset = PRESETS[default_preset(device)]
    preset = replace(preset, most_images_seen=steps * preset.batch, epochs=100)
    (images, labels), (unseen, truth) = (
        films("training", 800, preset.pixels),
        films("test", 200, preset.pixels),
    )
    ours = FineTuning(
        Backbone(NETWORK, preset.pixels).to(device),
        images,
        labels,
        np.arange(800),
        multiclass=False,
        preset=preset,
        seed=0,
    )
    network = load_network(NETWORK, preset.pixels)
    network.reset_classifier(1)
    optimiser = torch.optim.AdamW(network.to(device).train().parameters(), 2e-4)

    def tensor(some):
        return torch.from_numpy(some).to(device)[:, None].float()

    def forward(batch):
        return network((batch.expand(-1, 3, -1, -1) - 115) / 58)

    def plain_step():
        rows = rng.choice(len(images), preset.batch, replace=False)
        logits = forward(augment(tensor(images[rows]), rng, False))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, torch.tensor(labels[rows]).float().to(device)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()  # waits for the device, as our step does

    def our_step():
        ours._train_step()
        ours.step += 1

    times = np.median([(seconds(plain_step), seconds(our_step)) for _ in range(steps)], axis=0)
    network.eval()
    with torch.no_grad():
        plain = torch.cat([forward(tensor(some)) for some in np.array_split(unseen, 20)]).cpu()
    print(
        f"{device}: {preset.batch / times[0]:.1f} against our {preset.batch / times[1]:.1f} images/s, {times[0] / times[1]:.1f}x"
    )
    print(
        f"Test AUC after {steps} steps: {roc_auc_score(truth, plain):.3f} against our {roc_auc_score(truth, ours.logits(unseen)):.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20)
    main(parser.parse_args().steps)
