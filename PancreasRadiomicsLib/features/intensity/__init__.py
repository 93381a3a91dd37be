"""Feature classes computed from voxel intensities."""
