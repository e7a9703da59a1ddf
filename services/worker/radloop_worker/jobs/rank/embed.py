"""Step 1: embed what is new, and take the labels as they are now."""

from dataclasses import dataclass

from radloop.rules.jobs.attempt import Attempt
from radloop.rules.patients.splits import fix_labelled_splits
from radloop.rules.queue.evaluation_draws import update_inclusion_probabilities
from radloop.tables.projects import Project
from radloop_worker.jobs.embed import Embedder
from radloop_worker.jobs.encoder_choice import wanted_encoder
from radloop_worker.jobs.workspace import Snapshot, Workspace


@dataclass(frozen=True)
class Embedded:
    # Through the encoder that the project asks for. None while it has no training image.
    workspace: Workspace | None
    # How many of the project's unseen changes and reads this cycle accounts for.
    seen_changes: int
    seen_reads: int


def embed(attempt: Attempt, project: Project) -> Embedded:
    attempt.report(0, "Loading the encoder")
    encoder = wanted_encoder(attempt, project)
    embedder = Embedder(attempt, project, encoder) if encoder else None
    if embedder:
        embedder.embed_for_a_while()
    with attempt.write() as (db, locked):
        fix_labelled_splits(db, project.id)
        update_inclusion_probabilities(db, locked)
        seen_reads = locked.unseen_reads
    workspace = None
    if embedder:
        workspace = Snapshot(attempt, project).workspace_for(embedder.encoder)
        workspace.embedder = embedder
    # Only changes from before the cycle began count as seen: a later one may be to the settings that it has read.
    return Embedded(workspace, project.unseen_changes, seen_reads)
