"""Run IBSI 1's phantoms and configurations, and compare with its reference values."""

import csv
import math
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import SimpleITK as sitk

import PancreasRadiomicsLib as pr

_RANGE_A = {"resegment_min": -500, "resegment_max": 400}
_RANGE_C = {"resegment_min": -1000, "resegment_max": 400}
_RESAMPLING = {"grid": "ibsi", "interpolator": "linear", "mask_interpolator": "linear", "rounding": "nearest"}
_ISOTROPIC = {**_RESAMPLING, "spacing_mm": [2, 2, 2]}


class Configuration(NamedTuple):
    """The name of a reference table, and the protocol's tables that reproduce it."""

    table_name: str
    preprocessing: dict
    texture: dict
    ivh: dict


CONFIGURATIONS = {
    "digital phantom": Configuration("dig_phantom", {}, {"bin_width": 1, "bin_origin": 1}, {}),
    "A": Configuration("chest_config_a", _RANGE_A, {"bin_width": 25, "bin_origin": -500}, {}),
    "B": Configuration(
        "chest_config_b", {**_RESAMPLING, "spacing_mm": [2, 2, 0], **_RANGE_A}, {"bin_count": 32}, {}
    ),
    "C": Configuration(
        "chest_config_c", _ISOTROPIC | _RANGE_C, {"bin_width": 25, "bin_origin": -1000}, {"bin_width": 2.5}
    ),
    "D": Configuration("chest_config_d", {**_ISOTROPIC, "resegment_sd": 3}, {"bin_count": 32}, {}),
    "E": Configuration(
        "chest_config_e",
        {**_ISOTROPIC, **_RANGE_C, "interpolator": "bspline", "resegment_sd": 3},
        {"bin_count": 32},
        {"bin_count": 1000},
    ),
}
_AGGREGATIONS = {
    "_2D_avg": "2d-average",
    "_2D_comb": "2d-merge",
    "_2_5D_avg": "2.5d-average",
    "_2_5D_comb": "2.5d-merge",
    "_3D_avg": "3d-average",
    "_3D_comb": "3d-merge",
    "_2D": "2d-average",
    "_2_5D": "2.5d-average",
    "_3D": "3d-average",
}
FAMILIES = {
    "morph": "Morphology",
    "loc": "Local intensity",
    "stat": "Intensity statistics",
    "ih": "Intensity histogram",
    "ivh": "Intensity-volume histogram",
    "cm": "Co-occurrence",
    "rlm": "Run length",
    "szm": "Size zone",
    "dzm": "Distance zone",
    "ngt": "Neighbourhood grey tone difference",
    "ngl": "Neighbouring grey level dependence",
}

_STATISTICS_TAGS = """
        mean=Mean var=Variance skew=Skewness kurt=ExcessKurtosis median=Median min=Minimum p10=10Percentile
        p90=90Percentile max=Maximum iqr=InterquartileRange range=Range mad=MeanAbsoluteDeviation
        rmad=RobustMeanAbsoluteDeviation medad=MedianAbsoluteDeviation cov=CoefficientOfVariation
        qcod=QuartileCoefficientOfDispersion
    """
_GREY_LEVEL_TAGS = (
    "glnu=GrayLevelNonUniformity glnu_norm=GrayLevelNonUniformityNormalized gl_var=GrayLevelVariance "
)
_TAGS = {
    ("morph", "shape"): """
        volume=MeshVolume vol_approx=VoxelVolume area_mesh=SurfaceArea av=SurfaceVolumeRatio
        comp_1=Compactness1 comp_2=Compactness2 sph_dispr=SphericalDisproportion sphericity=Sphericity
        asphericity=Asphericity diam=Maximum3DDiameter pca_maj_axis=MajorAxisLength
        pca_min_axis=MinorAxisLength pca_least_axis=LeastAxisLength pca_elongation=Elongation
        pca_flatness=Flatness vol_dens_aabb=VolumeDensityBoundingBox area_dens_aabb=AreaDensityBoundingBox
        vol_dens_aee=VolumeDensityEllipsoid area_dens_aee=AreaDensityEllipsoid
        vol_dens_conv_hull=VolumeDensityConvexHull area_dens_conv_hull=AreaDensityConvexHull
    """,
    ("morph", "spatial"): "com=CentreOfMassShift integ_int=IntegratedIntensity moran_i=MoranI geary_c=GearyC",
    ("stat", "firstorder"): _STATISTICS_TAGS + "energy=Energy rms=RootMeanSquared",
    ("ih", "histogram"): _STATISTICS_TAGS + """
        mode=Mode entropy=Entropy uniformity=Uniformity max_grad=MaximumGradient
        max_grad_g=MaximumGradientLevel min_grad=MinimumGradient min_grad_g=MinimumGradientLevel
    """,
    ("cm", "glcm"): """
        joint_max=MaximumProbability joint_avg=JointAverage joint_var=SumSquares joint_entr=JointEntropy
        diff_avg=DifferenceAverage diff_var=DifferenceVariance diff_entr=DifferenceEntropy
        sum_avg=SumAverage sum_var=ClusterTendency sum_entr=SumEntropy energy=JointEnergy contrast=Contrast
        dissimilarity=DifferenceAverage inv_diff=Id inv_diff_norm=Idn inv_diff_mom=Idm
        inv_diff_mom_norm=Idmn inv_var=InverseVariance corr=Correlation auto_corr=Autocorrelation
        clust_tend=ClusterTendency clust_shade=ClusterShade clust_prom=ClusterProminence info_corr1=Imc1
        info_corr2=Imc2
    """,
    ("rlm", "glrlm"): _GREY_LEVEL_TAGS + """
        sre=ShortRunEmphasis lre=LongRunEmphasis lgre=LowGrayLevelRunEmphasis hgre=HighGrayLevelRunEmphasis
        srlge=ShortRunLowGrayLevelEmphasis srhge=ShortRunHighGrayLevelEmphasis
        lrlge=LongRunLowGrayLevelEmphasis lrhge=LongRunHighGrayLevelEmphasis rlnu=RunLengthNonUniformity
        rlnu_norm=RunLengthNonUniformityNormalized r_perc=RunPercentage rl_var=RunVariance
        rl_entr=RunEntropy
    """,
    ("szm", "glszm"): _GREY_LEVEL_TAGS + """
        sze=SmallAreaEmphasis lze=LargeAreaEmphasis lgze=LowGrayLevelZoneEmphasis
        hgze=HighGrayLevelZoneEmphasis szlge=SmallAreaLowGrayLevelEmphasis
        szhge=SmallAreaHighGrayLevelEmphasis lzlge=LargeAreaLowGrayLevelEmphasis
        lzhge=LargeAreaHighGrayLevelEmphasis zsnu=SizeZoneNonUniformity
        zsnu_norm=SizeZoneNonUniformityNormalized z_perc=ZonePercentage zs_var=ZoneVariance
        zs_entr=ZoneEntropy
    """,
    ("dzm", "gldzm"): _GREY_LEVEL_TAGS + """
        sde=SmallDistanceEmphasis lde=LargeDistanceEmphasis lgze=LowGrayLevelZoneEmphasis
        hgze=HighGrayLevelZoneEmphasis sdlge=SmallDistanceLowGrayLevelEmphasis
        sdhge=SmallDistanceHighGrayLevelEmphasis ldlge=LargeDistanceLowGrayLevelEmphasis
        ldhge=LargeDistanceHighGrayLevelEmphasis zdnu=ZoneDistanceNonUniformity
        zdnu_norm=ZoneDistanceNonUniformityNormalized z_perc=ZonePercentage zd_var=ZoneDistanceVariance
        zd_entr=ZoneDistanceEntropy
    """,
    ("loc", "localintensity"): "peak_loc=LocalPeak peak_glob=GlobalPeak",
    ("ivh", "ivh"): """
        v10=VolumeFraction10 v90=VolumeFraction90 i10=Intensity10 i90=Intensity90
        diff_v10_v90=VolumeFractionDifference diff_i10_i90=IntensityDifference
    """,
    ("ngt", "ngtdm"): """
        coarseness=Coarseness contrast=Contrast busyness=Busyness complexity=Complexity strength=Strength
    """,
    ("ngl", "gldm"): _GREY_LEVEL_TAGS + """
        lde=SmallDependenceEmphasis hde=LargeDependenceEmphasis lgce=LowGrayLevelEmphasis
        hgce=HighGrayLevelEmphasis ldlge=SmallDependenceLowGrayLevelEmphasis
        ldhge=SmallDependenceHighGrayLevelEmphasis hdlge=LargeDependenceLowGrayLevelEmphasis
        hdhge=LargeDependenceHighGrayLevelEmphasis dcnu=DependenceNonUniformity
        dcnu_norm=DependenceNonUniformityNormalized dc_perc=DependencePercentage dc_var=DependenceVariance
        dc_entr=DependenceEntropy dc_energy=DependenceEnergy
    """,
}  # fmt: skip
#: The class and the feature of each of IBSI's tags.
FEATURES = {
    f"{family}_{pair.split('=')[0]}": (class_name, pair.split("=")[1])
    for (family, class_name), pairs in _TAGS.items()
    for pair in pairs.split()
}


class Comparison(NamedTuple):
    tag: str
    family: str
    expected: float
    tolerance: float
    actual: float

    @property
    def has_passed(self):
        # References have three significant digits, so a tolerance of 0 means "rounds to the reference".
        rounding = 0.5 * 10 ** (math.floor(math.log10(abs(self.expected))) - 2) if self.expected else 1e-9
        return abs(self.actual - self.expected) <= (self.tolerance or rounding) * (1 + 1e-9)


@cache
def compare_with_reference(data_directory, configuration_name):
    """Return a `Comparison` for each feature that has a reference value in the configuration."""
    configuration = CONFIGURATIONS[configuration_name]
    rows = _read_reference_rows(data_directory, configuration.table_name)
    features_by_aggregation = defaultdict(dict)
    for row in rows:
        suffix = next((suffix for suffix in _AGGREGATIONS if row["tag"].endswith(suffix)), "")
        aggregation = _AGGREGATIONS.get(suffix, "3d-average")
        features_by_aggregation[aggregation][row["tag"]] = FEATURES[row["tag"].removesuffix(suffix)]
    phantom_name = "digital" if configuration_name == "digital phantom" else "ct_radiomics"
    directory = data_directory / "ibsi" / f"ibsi_1_{phantom_name}_phantom" / "nifti"
    image = sitk.ReadImage(directory / "image" / "phantom.nii.gz")
    mask = sitk.ReadImage(directory / "mask" / "mask.nii.gz")
    actual = {}
    for aggregation, features in features_by_aggregation.items():
        values = pr.extract(
            image, {"lesion": mask}, _make_protocol(configuration, aggregation, features.values())
        )
        actual |= {tag: values["lesion_original_{}_{}".format(*feature)] for tag, feature in features.items()}
    return [
        Comparison(
            row["tag"],
            FAMILIES[row["tag"].split("_")[0]],
            float(row["reference value"]),
            float(row["tolerance"] or 0),
            actual[row["tag"]],
        )
        for row in rows
    ]


def _read_reference_rows(data_directory, table_name):
    """Read the features that have a reference value, without the diagnostic rows."""
    path = data_directory / "ibsi" / "ibsi_1_reference_values" / f"ibsi_1_{table_name}.csv"
    with path.open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file, delimiter=";") if row["reference value"]]
    return [row for row in rows if row["tag"].split("_")[0] in FAMILIES and not row["tag"].endswith("_roi")]


def _make_protocol(configuration, aggregation, features):
    classes = defaultdict(list)
    for class_name, feature in sorted(set(features)):
        classes[class_name].append(feature)
    return pr.Protocol.from_dict(
        {
            "lesions": "union",
            "preprocessing": configuration.preprocessing,
            "texture": {**configuration.texture, "aggregation": aggregation, "covariance": "sample"},
            "ivh": configuration.ivh,
            "features": [{"regions": ["lesion"], "classes": classes}],
        }
    )
