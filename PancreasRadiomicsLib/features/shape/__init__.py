"""Feature classes computed from the mask alone."""
