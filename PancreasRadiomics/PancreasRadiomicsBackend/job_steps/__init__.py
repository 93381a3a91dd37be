"""The steps of the logic's jobs: copy voxels from the scene, and run requests in a worker."""
