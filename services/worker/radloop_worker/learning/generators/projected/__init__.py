"""ProjectedGAN (Sauer et al., 2021) in the cycle of Lee et al., "Generative active learning with VAE"."""
