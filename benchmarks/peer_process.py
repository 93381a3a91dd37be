"""Time pictologics or MIRP. They run in their own environment, so this script imports nothing of the project.

Usage: python peer_process.py TOOL CASE.npz WORKLOAD...
It prints each workload's shortest CPU time in seconds on one line, with NaN for one that the tool lacks.
"""

import logging
import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np

type Case = Mapping[str, np.ndarray]
type Step = dict[str, object]

_MIN_SECONDS = 1.0
_TURN_COUNT = 20
_RUNS_PER_TURN = 5
_TEXTURE_FAMILIES = ["intensity", "glcm", "glrlm", "glszm", "ngtdm", "ngldm"]
_PICTOLOGICS_FAMILIES = {
    "baseline": [],
    "gldzm": ["gldzm"],
    "ivh": ["ivh"],
    "localintensity": ["local_intensity"],
}
_PICTOLOGICS_FILTERS = {
    "gabor": {
        "type": "gabor", "sigma_mm": 5.0, "lambda_mm": 2.0, "gamma": 1.5, "rotation_invariant": True,
        "delta_theta": math.pi / 8, "pooling": "average", "boundary": "mirror",
    },
    "simoncelli": {"type": "simoncelli", "level": 1, "boundary": "mirror"},
    "riesz": {"type": "riesz", "variant": "log", "sigma_mm": 1.5, "order": (0, 2, 0), "boundary": "mirror"},
}  # fmt: skip
#: There is no `riesz`: in MIRP 2.7.0 that filter raises an error on an image that is not a cube.
_MIRP_SETTINGS: dict[str, dict[str, object]] = {
    "baseline": {},
    "gldzm": {
        "base_feature_families": ["statistics", "gldzm"], "base_discretisation_method": "fixed_bin_size",
        "base_discretisation_bin_width": 25.0, "resegmentation_intensity_range": [-1000.0, math.nan],
    },
    "ivh": {"base_feature_families": ["statistics", "ivh"]},
    "localintensity": {"base_feature_families": ["statistics", "local_intensity"]},
    "gabor": {
        "filter_kernels": "gabor", "gabor_sigma": 5.0, "gabor_lambda": 2.0, "gabor_gamma": 1.5,
        "gabor_theta_step": 22.5, "gabor_pooling_method": "mean",
    },
    "simoncelli": {"filter_kernels": "nonseparable_wavelet", "nonseparable_wavelet_families": "simoncelli"},
}  # fmt: skip


def make_step(name: str, **parameters: object) -> Step:
    return {"step": name, "params": parameters}


def list_pictologics_configurations(case: Case, workload: str) -> list[list[Step]]:
    """Return the steps for each image of a workload."""
    if workload in _PICTOLOGICS_FILTERS:
        return [
            [
                make_step("filter", **_PICTOLOGICS_FILTERS[workload]),
                make_step("extract_features", families=["intensity"]),
            ]
        ]
    if workload in _PICTOLOGICS_FAMILIES:
        steps = [make_step("discretise", method="FBS", bin_width=25, min_val=float(case["bin_origins"][0]))]
        extraction = make_step("extract_features", families=["intensity", *_PICTOLOGICS_FAMILIES[workload]])
        return [[*steps, extraction] if workload == "gldzm" else [extraction]]
    filters: list[dict[str, object]] = [{}, {"type": "log", "sigma_mm": 1.0}]
    filters += [
        {"type": "wavelet", "wavelet": "coif1", "decomposition": "".join(band)}
        for band in product("LH", repeat=3)
    ]
    configurations = []
    for settings, origin in zip(filters, case["bin_origins"], strict=True):
        steps = (
            [make_step("resample", new_spacing=(1.0,) * 3, interpolation="cubic")]
            if workload == "resampled"
            else []
        )
        steps += [make_step("filter", **settings)] if settings else []
        steps.append(make_step("discretise", method="FBS", bin_width=25, min_val=float(origin)))
        steps.append(
            make_step("extract_features", families=_TEXTURE_FAMILIES + ([] if settings else ["morphology"]))
        )
        configurations.append(steps)
    return configurations


def make_pictologics_job(case: Case, workload: str) -> Callable[[], None]:
    from pictologics import Image, RadiomicsPipeline

    image, mask = (Image(case[name], tuple(case["spacing"]), (0.0, 0.0, 0.0)) for name in ("image", "mask"))
    pipeline = RadiomicsPipeline()
    names = []
    for steps in list_pictologics_configurations(case, workload):
        names.append(f"image{len(names)}")
        pipeline.add_config(names[-1], steps)

    def run_pipeline() -> None:
        results = pipeline.run(image, mask, config_names=names)
        pipeline.clear_log()
        assert all(values.notna().mean() > 0.8 for values in results.values()), "too many missing values"

    return run_pipeline


def make_mirp_job(case: Case, workload: str) -> Callable[[], object]:
    from mirp import extract_features

    settings = _MIRP_SETTINGS[workload]
    settings = {"base_feature_families": "none" if "filter_kernels" in settings else "statistics", **settings}
    # MIRP gives arrays a spacing of 1 mm, which makes its kernels no larger than those of the other tools.
    return partial(
        extract_features,
        image=case["image"].T,
        mask=case["mask"].T,
        image_modality="ct",
        export_features=True,
        **settings,
    )


def measure_cpu_seconds(jobs: Sequence[Callable[[], object]]) -> list[float]:
    """Return each job's shortest run. They take turns of a few runs, since a first run finds cold caches.

    A job has at least two runs, and stops after `_MIN_SECONDS`.
    """
    durations: list[list[float]] = [[] for _ in jobs]
    for _ in range(_TURN_COUNT):
        for (job, runs), _ in product(zip(jobs, durations, strict=True), range(_RUNS_PER_TURN)):
            if len(runs) < 2 or sum(runs[1:]) < _MIN_SECONDS:
                start = time.process_time()
                job()
                runs.append(time.process_time() - start)
    return list(map(min, durations))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    make_job = {"pictologics": make_pictologics_job, "mirp": make_mirp_job}[sys.argv[1]]
    arrays = dict(np.load(sys.argv[2]))
    workloads = [name for name in sys.argv[3:] if sys.argv[1] != "mirp" or name in _MIRP_SETTINGS]
    seconds = measure_cpu_seconds([make_job(arrays, name) for name in workloads])
    print(*(seconds[workloads.index(name)] if name in workloads else math.nan for name in sys.argv[3:]))
