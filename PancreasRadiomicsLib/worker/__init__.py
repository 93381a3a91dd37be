"""The worker process that computes for Slicer, and the protocol between the two processes."""
