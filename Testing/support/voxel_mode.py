"""Feature maps from PyRadiomics' voxel mode, for comparison."""

import warnings

import numpy as np
import SimpleITK as sitk


def make_voxel_parameters(classes, radius=1, masked=True, **settings):
    """Return the content of a PyRadiomics parameter file for voxel mode."""
    return {
        "setting": {"binWidth": 25, "additionalInfo": False, **settings},
        "imageType": {"Original": {}},
        "featureClass": classes,
        "voxelSetting": {"kernelRadius": radius, "maskedKernel": masked, "voxelBatch": 2000},
    }


def compute_reference_maps(image, mask, parameters):
    """Run PyRadiomics, and return an image for each `<class>_<name>`."""
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = RadiomicsFeatureExtractor(parameters).execute(image, mask, voxelBased=True)
    return {name.split("_", 1)[1]: value for name, value in results.items() if isinstance(value, sitk.Image)}


def get_region_values(feature_map, mask):
    """Return a map's values at the mask's voxels, matched by their position in the patient."""
    resampled = sitk.Resample(feature_map, mask, sitk.Transform(), sitk.sitkNearestNeighbor, np.nan)
    return sitk.GetArrayFromImage(resampled)[sitk.GetArrayViewFromImage(mask) > 0]
