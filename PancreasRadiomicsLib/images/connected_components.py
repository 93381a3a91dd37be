"""Connected components of a mask, computed on its run-length encoding.

Every extraction needs them, for its quality notes and to separate lesions. A gland has only a few thousand
runs, so linking runs takes a tenth of the time of `scipy.ndimage.label`, and saves importing SciPy.
"""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from .geometry import Array, Box, Patch

#: Runs are found in slabs of about this many voxels, which fit the processor's cache.
_SLAB_VOXELS = 1 << 18


class ConnectedComponents:
    """The 26-connected components of a boolean mask, indexed from 0 in order of decreasing size.

    A run is a maximal sequence of mask voxels along the last axis. Runs are in C order.

    Attributes
    ----------
    run_lengths
        The voxel count of each run.
    """

    def __init__(self, mask: Patch) -> None:
        # No reference to `mask` itself, which is a weak key of `_components_by_mask`.
        self._mask = Patch(mask.array, mask.start)
        slice_count, row_count, column_count = mask.array.shape
        # A background row after each slice and a background voxel at both ends of each row keep runs apart.
        self._row_stride = column_count + 2
        self._slice_stride = (row_count + 1) * self._row_stride
        step = _SLAB_VOXELS // self._slice_stride + 1
        padded = np.zeros((min(step, slice_count), row_count + 1, self._row_stride), bool)
        slab_edges = [np.zeros(0, np.intp)]
        for k in range(0, slice_count, step):
            slab = padded[: slice_count - k]
            slab[:, :-1, 1:-1] = mask.array[k : k + step]
            flat = slab.ravel()
            slab_edges.append((flat[1:] != flat[:-1]).nonzero()[0] + k * self._slice_stride)
        self._starts, self._stops = np.concatenate(slab_edges).reshape(-1, 2).T.copy()
        self.run_lengths: Array = self._stops - self._starts

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Array:
        """The voxel count of each component."""
        return np.bincount(self.run_components, self.run_lengths).astype(np.int64)

    @property
    def runs_per_row(self) -> float:
        """The mean number of runs in the rows that contain any: about 1 for a solid, and 2 for a shell."""
        rows = self._starts // self._row_stride
        return len(rows) / (int(np.count_nonzero(rows[1:] != rows[:-1])) + 1)

    def get_mask(self, indices: ArrayLike) -> Patch:
        """Return the union of the components at `indices`, cropped to its bounding box."""
        is_selected = np.zeros(len(self), bool)
        is_selected[np.asarray(indices, np.intp)] = True
        if is_selected.all():
            return self._mask
        runs = is_selected[self.run_components].nonzero()[0]
        if not runs.size:
            return Patch(np.zeros((0, 0, 0), bool))
        k, j, i = (coordinates[runs] for coordinates in self.run_origins)
        lengths = self.run_lengths[runs]
        box = Box.from_bounds((k[0], j.min(), i.min()), (k[-1] + 1, j.max() + 1, (i + lengths).max()))
        shape = box.shape
        bounds = np.zeros(2 * len(runs) + 2, np.intp)
        bounds[1:-1:2] = ((k - box.start[0]) * shape[1] + j - box.start[1]) * shape[2] + i - box.start[2]
        bounds[2:-1:2] = bounds[1:-1:2] + lengths
        bounds[-1] = shape[0] * shape[1] * shape[2]
        is_run = np.zeros(len(bounds) - 1, bool)
        is_run[1::2] = True
        array = is_run.repeat(bounds[1:] - bounds[:-1]).reshape(shape)
        return Patch(array, box.translate(self._mask.start).start)

    def get_run_ends(self) -> tuple[Array, Array]:
        """Return the array indices of the first and of the last voxel of each run, each of shape (n, 3)."""
        first_indices = np.transpose(self.run_origins)
        last_indices = first_indices.copy()
        last_indices[:, 2] += self.run_lengths - 1
        return first_indices, last_indices

    @cached_property
    def profiles(self) -> tuple[Array, Array, Array]:
        """For each axis, the number of mask voxels at each index along it."""
        k, j, i = self.run_origins
        slice_count, row_count, column_count = self._mask.array.shape
        run_ends = np.bincount(i + self.run_lengths, minlength=column_count + 1)
        column_steps = np.bincount(i, minlength=column_count + 1) - run_ends
        return (
            np.bincount(k, self.run_lengths, slice_count),
            np.bincount(j, self.run_lengths, row_count),
            column_steps[:-1].cumsum(dtype=float),
        )

    @cached_property
    def run_origins(self) -> tuple[Array, Array, Array]:
        """The (k, j, i) index, in the mask's array, of the first voxel of each run."""
        k = self._starts // self._slice_stride
        offsets = self._starts - k * self._slice_stride
        j = offsets // self._row_stride
        return k, j, offsets - j * self._row_stride

    @cached_property
    def run_components(self) -> Array:
        """The component index of each run.

        One link from each run to the previous row, and one to the previous slice, connect nearly all of a
        solid. Every link that is still missing then has an end outside the largest tree.
        """
        roots = self._link_first_neighbours(self._row_stride)
        if roots.any():
            roots = _merge_trees(
                roots, np.arange(len(roots)), self._link_first_neighbours(self._slice_stride)
            )
        if not roots.any():
            return roots
        remaining_runs = (roots != np.bincount(roots).argmax()).nonzero()[0]
        roots = _merge_trees(roots, *self._link_all_neighbours(remaining_runs))
        sizes_by_root = np.bincount(roots, self.run_lengths)
        distinct_roots = sizes_by_root.nonzero()[0]
        ranks = np.zeros(len(sizes_by_root), np.intp)
        ranked_roots = distinct_roots[np.argsort(-sizes_by_root[distinct_roots], kind="stable")]
        ranks[ranked_roots] = np.arange(len(ranked_roots))
        return ranks[roots]

    def _link_first_neighbours(self, offset: int) -> Array:
        """Return, for each run, the first run that touches it in the row `offset` before, or else itself."""
        candidates = self._stops.searchsorted(self._starts - offset)
        is_touching = self._starts[candidates] <= self._stops - offset
        return np.where(is_touching, candidates, np.arange(len(candidates)))

    def _link_all_neighbours(self, runs: Array) -> tuple[Array, Array]:
        """Return the index pairs of each of `runs` and each run that touches it."""
        row = self._row_stride
        plane = self._slice_stride
        offsets = np.array([row, plane - row, plane, plane + row])
        offsets = np.concatenate([offsets, -offsets])[:, None]
        # In each of the eight neighbour rows of a run, the runs that touch it are consecutive.
        first_neighbours = self._stops.searchsorted((self._starts[runs] + offsets).ravel())
        counts = self._starts.searchsorted((self._stops[runs] + offsets).ravel(), "right") - first_neighbours
        sources = np.tile(runs, len(offsets)).repeat(counts)
        targets = (first_neighbours - counts.cumsum() + counts).repeat(counts) + np.arange(len(sources))
        return sources, targets


_components_by_mask: WeakKeyDictionary[Patch, ConnectedComponents] = WeakKeyDictionary()


def find_components(mask: Patch) -> ConnectedComponents:
    """Return the components of `mask`. They are cached for its lifetime, so its array must not change."""
    components = _components_by_mask.get(mask)
    if components is None:
        components = _components_by_mask[mask] = ConnectedComponents(mask)
    return components


def compute_component_sizes(mask: Array) -> Array:
    """Return the voxel count of each 26-connected component of a 3D boolean array, largest first."""
    return ConnectedComponents(Patch(mask)).sizes


def _merge_trees(parents: Array, sources: Array, targets: Array) -> Array:
    """Add undirected edges to a forest, and return the lowest node of each node's component (union-find).

    No node may be lower than its entry in `parents`.
    """
    while True:
        while (parents != (grandparents := parents[parents])).any():
            parents = grandparents[grandparents]
        sources = parents[sources]
        targets = parents[targets]
        is_unmerged = sources != targets
        sources = sources[is_unmerged]
        targets = targets[is_unmerged]
        if not sources.size:
            return parents
        np.minimum.at(parents, np.maximum(sources, targets), np.minimum(sources, targets))
