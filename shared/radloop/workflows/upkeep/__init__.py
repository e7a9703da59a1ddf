"""Everything that is stored, taken as a whole: backing it up, restoring it, checking it and clearing it out."""
