_FIRST_STEP = 8


def reads_between_cycles(labels: int, batch_size: int) -> int:
    """A young model changes with every few labels, so it is refitted long before a batch is done."""
    return min(max(labels // 5, _FIRST_STEP), batch_size)
