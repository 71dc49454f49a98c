"""Training CMLcGAN and the networks that it is compared with."""
