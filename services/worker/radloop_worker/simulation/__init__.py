"""`radloop simulate`: what selection would have saved on a set whose labels are known. Needs no server."""
