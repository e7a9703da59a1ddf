"""Without a network, and on workers that share nothing."""

import hashlib
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.service.test_ct import nodule
from tests.service.test_cycles import add_films, film, label
from tests.support.processes import BIN, Production, environment
from tests.support.programs import eventually, need, running


@pytest.fixture(scope="module")
def air_gap(tmp_path_factory):
    """The variables of a machine that has the weights folder, and has never met Hugging Face."""
    folder = tmp_path_factory.mktemp("air gap")
    subprocess.run([BIN / "radloop", "weights", folder / "weights"], check=True, capture_output=True)
    return {
        "RADLOOP_WEIGHTS_DIR": str(folder / "weights"),
        "HF_HOME": str(folder / "none"),
        "HF_HUB_CACHE": str(folder / "none"),
    }


class Island:
    """`radloop up` in a network namespace that has only loopback."""

    def __init__(self, stack, folder, variables, *arguments):
        self.folder, self.log = folder, folder / "up.log"
        self.variables = environment(folder, data_dir=folder / "data") | variables
        script = f'{need("ip")} link set lo up && exec "$@"'
        command = [need("unshare"), "-rn", "sh", "-c", script, "-", BIN / "radloop", "up", *arguments]
        log = stack.enter_context(self.log.open("w"))
        self.process = stack.enter_context(running(command, env=self.variables, stdout=log, stderr=log))
        eventually(lambda: "is ready" in self.log.read_text())

    def run(self, *command):
        inside = [
            "nsenter",
            "-t",
            str(self.process.pid),
            "-U",
            "-n",
            "--preserve-credentials",
            *map(str, command),
        ]
        done = subprocess.run(inside, env=self.variables, cwd=self.folder, capture_output=True, text=True)
        return done.stdout + done.stderr

    def radloop(self, *arguments):
        return self.run(BIN / "radloop", *arguments)


def test_a_cycle_needs_only_loopback_and_missing_weights_are_named(air_gap, tmp_path):
    for n in range(20):
        (path := tmp_path / f"films/{('normal', 'Mass')[n % 2]}/{n}.png").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(film(n % 2 == 1))
    with ExitStack() as stack:
        island = Island(stack, tmp_path, air_gap)
        assert re.findall(r"^\d+: (\w+).*,UP", island.run(need("ip"), "-o", "link"), re.M) == ["lo"]
        island.radloop("project", "create", "chest", "--finding", "Mass")
        island.radloop("project", "set", "chest", "automatic_cycles=false", "encoder_pixels=112")
        island.radloop("import", "chest", "films", "--labels-from-folders")
        assert "in service: 1" in island.radloop("cycle", "chest")
        refusal = island.radloop("project", "set", "chest", "encoder=resnet34.a1_in1k")
        assert "radloop weights FOLDER --encoder timm/resnet34.a1_in1k" in " ".join(refusal.split())
        assert "more labels" in island.radloop("cycle", "chest", "--recipe", "finetune", "--preset", "gpu")
        doctor = " ".join(island.radloop("doctor").split())
        assert "Workers ok" in doctor and "Backup warning" in doctor and "Jobs warning" in doctor


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_the_demo_and_what_it_suggests_need_only_loopback(air_gap, tmp_path):
    with ExitStack() as stack:
        island = Island(stack, tmp_path, air_gap, "--demo")
        eventually(lambda: re.search("has finished|stopped", island.log.read_text()), 600)
        suggested = re.findall(r"^ +\S*radloop (.*?) *#", island.log.read_text(), re.M)
        assert len(suggested) == 3
        for command in suggested:
            assert re.search("Generated|On validation", island.radloop(*command.split())), command


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_two_workers_that_share_no_folder_complete_every_recipe(servers, air_gap, tmp_path, monkeypatch):
    """One only trains, and the other does the rest, so each needs what the other has made."""
    for name, value in air_gap.items():
        monkeypatch.setenv(name, value)
    workers = {"trainer": ["--queues", "train"], "worker": ["--queues", "predict", "fast"]}
    with ExitStack() as stack:
        site = Production(stack, tmp_path, servers.settings(), workers=workers)
        admin, films = site.admin, site.project(["Mass"], encoder="resnet18.a1_in1k", encoder_pixels=64)
        add_films(site, films, 60)
        label(site, films, range(60))
        settings = {"automatic_cycles": False, "encoder": "resnet18.a1_in1k", "encoder_pixels": 64}
        scans = admin.create_project("ct", modality="ct", findings=["Large"], settings=settings).id
        admin.upload_images(scans, [(f"{n}.nii.gz", nodule(n % 2)) for n in range(20)])
        site.add_table(scans, "file,Large", *(f"{n},{n % 2}" for n in range(20)))
        recipes = [
            (films, "rank"),
            (films, "finetune"),
            (films, "cagan"),
            (films, "projected-gan"),
            (scans, "finetune"),
        ]
        for project, recipe in [*recipes, (scans, "rank"), (films, "rank")]:
            ended = admin.wait_for_cycle(admin.start_cycle(project, recipe=recipe, preset="smoke").id, 240)
            assert ended.state == "succeeded", ended.error
        assert [model.encoder["name"] for model in admin.models(scans)][-1] == "3D ensemble"
        image = (
            admin.images(films, split="train", synthetic=False, finding="Mass", answer="absent").images[0].id
        )
        assert admin.generate(image, "Mass", count=1).generated == 1
        assert admin.predict(films, [("a.png", film(True))])[0].probabilities["Mass"] > 0.5
        assert site.radloop("verify").returncode == 0
    folder = Path(air_gap["RADLOOP_WEIGHTS_DIR"])
    checksum, name = (folder / "SHA256SUMS").read_text().split()[:2]
    assert hashlib.sha256((folder / name).read_bytes()).hexdigest() == checksum
    assert not Path(air_gap["HF_HOME"]).exists()
