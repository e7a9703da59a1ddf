"""Why a file gave no image. Messages never quote the file's content, so they are safe to log."""


class Unreadable(Exception):
    """It should have been an image: the verdict is `rejected`."""


class NotAnImage(Unreadable):
    """It was never meant to be one: the verdict is `skipped`."""
