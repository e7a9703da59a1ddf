class LearningError(Exception):
    """A failure with a message that tells the user what to do."""
