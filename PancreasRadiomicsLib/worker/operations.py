"""The registry of the operations that Slicer runs in a worker.

Calling an entry builds a request with the signature of the library function, so mypy checks its arguments
and its result: `logic.startRequest(operations.TRAIN(features, "risk"))` is a `Job[Evaluation]`. The worker
supplies the function's `progress` parameter. To add an operation, add an entry.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

# The unused imports make the submodules of `library` known to type checkers.
# ruff: noqa: F401
from typing import TYPE_CHECKING

from .messages import WorkerQueue
from .registry import CaseOperation, DeferredName, Operation, TwoCaseOperation

if TYPE_CHECKING:
    import PancreasRadiomicsLib as library
    import PancreasRadiomicsLib.cohort.discovery
    import PancreasRadiomicsLib.cohort.feature_writer
    import PancreasRadiomicsLib.commands.main
    import PancreasRadiomicsLib.features.extraction
    import PancreasRadiomicsLib.features.pancreas.measurement_lines
    import PancreasRadiomicsLib.features.pancreas.rif_overlays
    import PancreasRadiomicsLib.io.cases.segments
    import PancreasRadiomicsLib.io.tables.table
    import PancreasRadiomicsLib.packages
    import PancreasRadiomicsLib.perturbation.case_analysis
    import PancreasRadiomicsLib.perturbation.previews
    import PancreasRadiomicsLib.protocol.loading
    import PancreasRadiomicsLib.segmentation.cyst
    import PancreasRadiomicsLib.segmentation.duct
    import PancreasRadiomicsLib.worker.case_loading
    import PancreasRadiomicsLib.worker.case_operations
    import PancreasRadiomicsLib.worker.warm_up
    import PancreasRadiomicsLib.workflows.extraction.extract
    import PancreasRadiomicsLib.workflows.extraction.extract_cohort
    import PancreasRadiomicsLib.workflows.feature_maps
    import PancreasRadiomicsLib.workflows.follow_up
    import PancreasRadiomicsLib.workflows.prediction.case_report
    import PancreasRadiomicsLib.workflows.prediction.predict
    import PancreasRadiomicsLib.workflows.prediction.predict_table
    import PancreasRadiomicsLib.workflows.review
    import PancreasRadiomicsLib.workflows.stability
    import PancreasRadiomicsLib.workflows.stability_cohort
    import PancreasRadiomicsLib.workflows.training.train
    import PancreasRadiomicsLib.workflows.training.validate
    import PancreasRadiomicsLib.workflows.tutorial_data
else:
    library = DeferredName()

_LONG_RUNNING = WorkerQueue.LONG_RUNNING
_BATCH = WorkerQueue.BATCH

# Set-up
INSTALL_PACKAGES = Operation(library.packages.install_packages, WorkerQueue.SETUP)
WARM_UP = Operation(library.worker.warm_up.run_warm_up_task)
PREPARE_KERNELS = Operation(library.worker.warm_up.prepare_kernels, _BATCH)
RUN_COMMAND = Operation(library.commands.main.main, _BATCH)

# Files
LOAD_PROTOCOL = Operation(library.protocol.loading.load_protocol)
MAKE_SEGMENT_PROTOCOL = Operation(library.io.cases.segments.make_segment_protocol)
READ_TABLE = Operation(library.io.tables.table.read_table)
INSPECT_LOADED_FILES = Operation(library.worker.case_operations.inspect_loaded_files)
READ_FILE_GRID = Operation(library.worker.case_operations.read_file_grid)
WRITE_TUTORIAL_DATA = Operation(library.workflows.tutorial_data.write_tutorial_data, _BATCH)
LOAD_SAMPLE_CASE = Operation(library.worker.case_loading.load_sample_case)
LOAD_LISTED_CASE = Operation(library.worker.case_loading.load_listed_case, _LONG_RUNNING)
SAVE_EDITED_MASKS = Operation(library.worker.case_loading.save_edited_masks)
WRITE_FEATURES = Operation(library.cohort.feature_writer.write_features)
WRITE_STABILITY = Operation(library.workflows.stability.write_stability, _BATCH)

# One case in the scene
EXTRACT_CASE = CaseOperation(library.features.extraction.extract_case)
EXTRACT_PAYLOADS = Operation(library.worker.case_operations.extract_payloads)
EXTRACT_LESIONS = CaseOperation(library.workflows.extraction.extract.extract_case_lesions)
COMPUTE_MEASUREMENT_LINES = CaseOperation(
    library.features.pancreas.measurement_lines.compute_measurement_lines
)
COMPUTE_RIF_OVERLAYS = CaseOperation(library.features.pancreas.rif_overlays.compute_rif_overlays)
COMPUTE_FEATURE_MAPS = CaseOperation(library.workflows.feature_maps.compute_case_feature_maps, _LONG_RUNNING)
COMPUTE_STABILITY = CaseOperation(library.perturbation.case_analysis.compute_case_stability, _LONG_RUNNING)
COMPUTE_VARIANT_VOLUMES = CaseOperation(library.perturbation.previews.compute_variant_volumes)
COMPUTE_PERTURBED_MASKS = CaseOperation(library.perturbation.previews.compute_perturbed_masks)
COMPUTE_REFINED_MASK = CaseOperation(library.perturbation.previews.compute_refined_mask)
PREDICT_CASE = CaseOperation(library.workflows.prediction.predict.predict_case)
WRITE_CASE_REPORT = TwoCaseOperation(
    library.workflows.prediction.case_report.write_case_report, _LONG_RUNNING
)

# Segmentation
SEGMENT_CYST = Operation(library.segmentation.cyst.segment_cyst_volume)
TRACE_DUCT = Operation(library.segmentation.duct.trace_duct_volume)

# Follow-up
ANALYSE_VISITS = Operation(library.worker.case_operations.analyse_scene_visits, _LONG_RUNNING)
TRANSFER_MASKS = CaseOperation(library.worker.case_operations.transfer_segments, _LONG_RUNNING)
WRITE_FOLLOW_UP = Operation(library.workflows.follow_up.write_follow_up, _LONG_RUNNING)
MEASURE_GROWTH = Operation(library.workflows.follow_up.measure_growth, _BATCH)

# Cohorts and models
MAKE_CASE_LIST = Operation(library.cohort.discovery.make_case_list, _BATCH)
REVIEW = Operation(library.workflows.review.review, _BATCH)
EXTRACT_COHORT = Operation(library.workflows.extraction.extract_cohort.extract_cohort, _BATCH)
STABILITY_COHORT = Operation(library.workflows.stability_cohort.stability_cohort, _BATCH)
TRAIN = Operation(library.workflows.training.train.train, _BATCH)
VALIDATE = Operation(library.workflows.training.validate.validate, _BATCH)
PREDICT = Operation(library.workflows.prediction.predict.predict)
PREDICT_TABLE = Operation(library.workflows.prediction.predict_table.predict_table, _BATCH)
