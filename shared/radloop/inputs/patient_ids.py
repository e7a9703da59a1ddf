"""What names a patient, and what only stands in for a missing id."""

import re

from radloop.schemas.base import fold

_PLACEHOLDER = re.compile(
    r"[\W_]*|0+|9{6,}|x{3,}|#?n/?a|nan|none|null|unknown|unk|missing|no ?id|anon(ymous|ymi[sz]ed)?( patient)?"
    r"|removed|de-?identified|#[a-z/0]+[!?]"
)
_PATIENT_IN_PATH = re.compile(
    r"(^|/)(patient|subject|sub|pat|pt)[-_ ]?\d+(?=[-_/. ])"  # CheXpert, BIDS
    r"|(^|/)p\d{4,}(?=/)"  # MIMIC-CXR
    r"|(^|/)(train|valid)_\d+(?=(/.*)?_[a-z]+_\d+\.nii)"  # CT-RATE
)


def real_patient_id(text: str) -> str:
    """`text`, or nothing if it only stands for a missing id. All the "unknown"s are not one patient."""
    return "" if _PLACEHOLDER.fullmatch(fold(text)) else text.strip()


def patient_in_path(path: str) -> str:
    """The path as far as a folder or prefix such as `patient00017`. It groups images, and identifies nobody."""
    path = path.replace("\\", "/").lower()
    found = _PATIENT_IN_PATH.search(path)
    return path[: found.end()] if found else ""
