"""How images come in: decode, de-identify, store, record."""
