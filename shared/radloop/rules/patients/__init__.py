"""Patients, known only by pseudonym, and the split that each belongs to."""
