"""Perturbations of images, masks and settings, and the agreement of features under them."""
