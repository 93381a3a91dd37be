"""Read and write model files, and convert fitted pipelines to their format."""
