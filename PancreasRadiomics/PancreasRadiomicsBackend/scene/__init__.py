"""Describes a case by the nodes of a scene, and copies it for the worker."""

from .case_nodes import CaseNodes, PhaseNodes, ReaderNodes, RoleAssignments, VisitNodes, compute_content_key
from .reading import read_case, read_volume_around
from .segments import get_segments, suggest_roles
from .voxel_snapshot import VoxelSnapshot

__all__ = [
    "CaseNodes",
    "PhaseNodes",
    "ReaderNodes",
    "RoleAssignments",
    "VisitNodes",
    "VoxelSnapshot",
    "compute_content_key",
    "get_segments",
    "read_case",
    "read_volume_around",
    "suggest_roles",
]
