"""Display titles of the roles and phases. Imported when Slicer starts: must not import the library."""

ROLE_TITLES = {
    "pancreas": "Pancreas",
    "lesion": "Lesion",
    "nodule": "Nodule",
    "duct": "Main duct",
    "bile_duct": "Bile duct",
    "roi": "Region",
}
PHASE_TITLES = {"noncontrast": "Non-contrast", "arterial": "Arterial", "venous": "Venous"}
#: The combo box items of the library's option `mask_alignment`.
MASK_ALIGNMENT_ITEMS = (
    ("", "Reject a shifted mask", ""),
    ("position", "Its position is right", "Map the mask onto the CT by its position in the patient."),
    ("index", "It matches voxel for voxel", "Ignore the position that the mask's file states."),
)
#: The checks whose failure withholds a score, by code.
CHECK_TITLES = {
    "air": "Air in a region",
    "mask_misplaced": "Mask misplaced",
    "mask_shifted": "Mask shifted",
    "missing_slices": "Slices missing from a mask",
    "not_hu": "CT not in Hounsfield units",
    "phase_misaligned": "Phases misaligned",
    "role_conflict": "Conflicting roles",
    "scan_truncated": "Region cut off by the scan",
    "swapped_labels": "Labels swapped",
    "unseen_site": "Site not seen in training",
    "unverified_protocol": "Protocol not verified",
}
