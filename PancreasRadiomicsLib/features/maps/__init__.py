"""Voxel-wise feature maps."""
