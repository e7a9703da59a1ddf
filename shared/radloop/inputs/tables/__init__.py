"""Label and box tables, from a file's bytes to what each row says. `table.read_table` is the way in."""
