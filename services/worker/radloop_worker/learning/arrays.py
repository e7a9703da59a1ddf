"""The arrays that `learning` works on."""

import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]  # (rows, columns)
Vectors = NDArray[np.float16]  # (images, width)
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Ids = NDArray[np.int64]
Labels = NDArray[np.int8]  # (images, findings), of the four codes below

PRESENT = 1
ABSENT = 0
UNCERTAIN = -1
NOT_READ = -2
# Of an uncertain answer in a loss, where a definite one has 1.
UNCERTAIN_WEIGHT = 0.25
