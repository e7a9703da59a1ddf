"""Runs jobs. The only package that imports torch."""

import os

# Before the hub's client is imported: it is to fetch named weights and report nothing.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
# Threads that spin while they wait would take the cores that the API needs for readers.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
