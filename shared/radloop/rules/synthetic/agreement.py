"""The class-aware GAN paper's reader study: do readers find what the generator meant?"""

from collections.abc import Mapping, Sequence

from radloop.schemas.labels import Answer
from radloop.schemas.synthetic import Agreement


def agreement(pairs: Sequence[tuple[Mapping[str, str], Mapping[str, str]]]) -> Agreement:
    """Each pair is an intended label and the answers that the image was given. "Uncertain" agrees with nothing."""
    read = full = partial = 0
    for target, answers in pairs:
        shared = [key for key, meant in target.items() if key in answers and meant != Answer.UNCERTAIN]
        agreed = [key for key in shared if answers[key] == target[key]]
        if shared:
            read += 1
            full += agreed == shared
            partial += agreed == shared or any(target[key] == Answer.PRESENT for key in agreed)
    return Agreement(read=read, full=full, partial=partial)
