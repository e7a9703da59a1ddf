"""What readers and leads do with tasks: read, skip, flag and adjudicate."""
