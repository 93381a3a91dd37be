"""Scene access, the logic and the worker processes: the part of the module that has no widgets."""
