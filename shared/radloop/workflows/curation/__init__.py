"""What engineers do with stored images: list, review, exclude and repair them."""
