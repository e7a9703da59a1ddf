"""Cycles: the jobs that refit the model and refill the queue, and when each is due."""
