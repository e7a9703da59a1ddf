"""What engineers do with model versions: compare, choose, report on and predict with them."""
