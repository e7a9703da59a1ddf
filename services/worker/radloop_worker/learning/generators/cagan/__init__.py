"""The class-aware GAN of Mahapatra et al., "Informative sample generation using class aware GANs"."""
