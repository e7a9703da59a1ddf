"""One concept each: what holds for labels, the queue, patients, images and models, whoever asks."""
