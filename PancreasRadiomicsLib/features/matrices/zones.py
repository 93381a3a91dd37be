"""Label the zones of a region: its connected components of one grey level."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_helper, jit_inplace_kernel
from ..kernels.voxel_layout import VoxelLayout, list_directions

#: The first link of a voxel that has no equal predecessor: offset 0, and listed with the junctions.
_SEED = 1
#: At most 4 predecessors in the previous slice, and 2 in a voxel's own, are not adjacent to each other.
_MAX_FURTHER_LINKS = 5


class Zones(NamedTuple):
    """The level and size of each zone, and the union-find forest of provisional labels that produced them.

    A label's parent is never greater than the label. The zones are the roots, in ascending order.
    """

    levels: Array
    sizes: Array
    voxel_labels: Array
    parents: Array

    def compute_minima(self, voxel_values: Array) -> Array:
        """Return each zone's minimum of `voxel_values`, as int64."""
        minima = np.full(self.parents.size, np.iinfo(np.int64).max)
        return minima[: _reduce_minima(self.voxel_labels, self.parents, voxel_values, minima)]


def find_zones(levels: Array, layout: VoxelLayout, equal_predecessors: Array, flat_axis: int | None) -> Zones:
    """Find the zones. `equal_predecessors` is `Neighbourhoods.similar_predecessors` at tolerance 0."""
    links = layout.get_cached(_make_link_tables, flat_axis)
    # Links lead back by at most one slice, so a ring buffer of two slices suffices. It stays in the cache.
    recent_labels = np.empty(1 << (2 * layout.frame.strides[0]).bit_length(), np.uint32)
    voxel_labels = np.empty(levels.size, np.uint32)
    label_levels = np.empty(levels.size, np.int16)
    parents = np.empty(levels.size, np.uint32)
    junctions = np.empty((2, _MAX_FURTHER_LINKS * min(levels.size, layout.frame.strides[0]) + 1), np.uint32)
    label_count = _label_voxels(
        levels, layout.positions, layout.slice_bounds, equal_predecessors.view(np.uint16), *links,
        recent_labels, junctions, voxel_labels, label_levels, parents,
    )  # fmt: skip
    parents = parents[:label_count]
    zone_levels = np.empty(label_count, np.int64)
    zone_sizes = np.zeros(4 * label_count, np.int64)
    zone_count = _sum_sizes(voxel_labels, parents, label_levels, zone_levels, zone_sizes)
    return Zones(zone_levels[:zone_count], zone_sizes[:zone_count], voxel_labels, parents)


def _make_link_tables(layout: VoxelLayout, flat_axis: int | None) -> tuple[Array, Array]:
    """Return the first link and the further links of each bit set of equal predecessors."""
    first_directions, further_links = _tabulate_links(flat_axis)
    offsets = np.array([*layout.get_direction_offsets((1,), flat_axis).tolist(), 0], np.uint32)
    first_links = 2 * offsets.take(first_directions) + (further_links > 0)
    first_links[0] = _SEED
    return first_links, further_links


@cache
def _tabulate_links(flat_axis: int | None) -> tuple[Array, Array]:
    """Tabulate, for each bit set of equal predecessors, the subset that a voxel must be linked to.

    Predecessors that are adjacent were merged when the later of them was visited, so one of each connected
    group is enough: the farthest, whose label was written longest ago. The first table gives the lowest
    direction of that subset, or the number of directions for the empty set. The second gives the rest of it.
    """
    directions = list_directions((1,), flat_axis)
    bits = 1 << np.arange(len(directions), dtype=np.uint16)
    adjacency = (np.abs(directions[:, None] - directions).max(axis=2) <= 1) @ bits
    links = np.zeros(1, np.uint16)
    dilated = np.zeros(1, np.uint16)
    first_directions = np.full(1, len(directions))
    # A set whose highest member is `direction` links to it, and to what remains without that member's group.
    for direction, bit in enumerate(bits):
        bit_sets = np.arange(bit, 2 * bit, dtype=np.uint16)
        dilated = np.concatenate([dilated, dilated | adjacency[direction]])
        groups = np.full(bit, bit)
        while ((expanded := dilated[groups] & bit_sets) != groups).any():
            groups = expanded
        links = np.concatenate([links, links[bit_sets ^ groups] | bit])
        first_directions = np.concatenate([first_directions, np.minimum(first_directions, direction)])
    return first_directions[links], links & (links - 1)


@jit_inplace_kernel
def _label_voxels(
    levels: Array, positions: Array, slice_bounds: Array, equal_predecessors: Array, first_links: Array,
    further_links: Array, recent_labels: Array, junctions: Array, voxel_labels: Array, label_levels: Array,
    parents: Array,
) -> int:  # fmt: skip
    """Give each voxel the label of its first link, or a new one. Return the number of labels.

    A first link is twice an offset, plus 1 for the few voxels that are seeds or junctions, which have further
    links. The loops write every output on every iteration, so that they have no branch to mispredict. The
    junctions of a slice are reduced to the pairs of labels that differ, which are then merged.
    """
    one = np.uint64(1)
    ring_mask = np.uint64(recent_labels.size - 1)
    label_count = np.uint64(0)
    for slice_index in range(slice_bounds.size - 1):
        first_label = label_count
        junction_count = pair_count = start = np.uint64(0)
        for index in range(np.uint64(slice_bounds[slice_index]), np.uint64(slice_bounds[slice_index + 1])):
            position = np.uint64(positions[index])
            link = np.uint64(first_links[equal_predecessors[index]])
            recent_labels[position & ring_mask] = label_count
            label = recent_labels[(position - (link >> one)) & ring_mask]
            recent_labels[position & ring_mask] = voxel_labels[index] = label
            junctions[0, junction_count] = index
            label_count += np.uint64(link == _SEED)
            junction_count += link & one
        for new_label in range(first_label, label_count):
            parents[new_label] = new_label
        for junction in range(junction_count):
            voxel = junctions[0, junction]
            label_levels[voxel_labels[voxel]] = levels[voxel]
            junctions[1, junction] = further_links[equal_predecessors[voxel]]
        while start < junction_count:  # A junction is listed again for each link after its second.
            stop = junction_count
            for junction in range(start, stop):
                voxel = junctions[0, junction]
                links = junctions[1, junction]
                junctions[0, junction_count] = voxel
                junctions[1, junction_count] = further_links[links]
                junction_count += np.uint64(further_links[links] != 0)
                linked_position = np.uint64(positions[voxel]) - (np.uint64(first_links[links]) >> one)
                junctions[0, pair_count] = parent = parents[voxel_labels[voxel]]
                junctions[1, pair_count] = linked_parent = parents[recent_labels[linked_position & ring_mask]]
                pair_count += np.uint64(parent != linked_parent)
            start = stop
        for pair in range(pair_count):
            root = _find_root(parents, junctions[0, pair])
            linked_root = _find_root(parents, junctions[1, pair])
            parents[max(root, linked_root)] = min(root, linked_root)
    return int(np.int64(label_count))


@jit_helper
def _find_root(parents: Array, label: int) -> int:
    """Follow a label's parents, with path halving. Two steps nearly always suffice."""
    root = parents[parents[label]]
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    return root


@jit_inplace_kernel
def _sum_sizes(voxel_labels: Array, parents: Array, label_levels: Array, levels: Array, sizes: Array) -> int:
    """Write each zone's level and size, and return their number. `sizes` has four zeros for each label."""
    label_count = parents.size
    for index in range(voxel_labels.size):  # With four counters, no increment waits for the previous one.
        sizes[np.uint64(4 * np.int64(voxel_labels[index]) + (index & 3))] += 1
    for label in range(label_count - 1, -1, -1):
        first = np.uint64(4 * label)
        sizes[first] += (
            sizes[first + np.uint64(1)] + sizes[first + np.uint64(2)] + sizes[first + np.uint64(3)]
        )
        sizes[np.uint64(4 * np.int64(parents[label]) + 1)] += sizes[first]
    zone_count = 0
    for label in range(label_count):
        levels[np.uint64(zone_count)] = label_levels[label]
        sizes[np.uint64(zone_count)] = sizes[4 * label]
        zone_count += parents[label] == label
    return zone_count


@jit_inplace_kernel
def _reduce_minima(voxel_labels: Array, parents: Array, voxel_values: Array, minima: Array) -> int:
    for index in range(voxel_labels.size):
        minima[voxel_labels[index]] = min(minima[voxel_labels[index]], voxel_values[index])
    for label in range(parents.size - 1, -1, -1):
        minima[parents[label]] = min(minima[parents[label]], minima[label])
    zone_count = 0
    for label in range(parents.size):
        minima[zone_count] = minima[label]
        zone_count += parents[label] == label
    return zone_count
