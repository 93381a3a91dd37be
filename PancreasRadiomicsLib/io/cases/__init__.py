"""The case loader, shared by files, in-memory images and the Slicer scene."""
