"""Print the workers' process IDs, and quit while one case and the cohort in cases.csv are being computed."""

import slicer

from PancreasRadiomicsBackend.worker_pool import get_shared_pool

logic = slicer.util.getModuleLogic("PancreasRadiomics")
case = logic.loadSample()
case_jobs = []


def quit_application(*_):
    print("workers", *(worker.pid for worker in get_shared_pool().workers))
    slicer.app.exit(0)


def start_case_job_once(*_):
    if not case_jobs:
        case_jobs.append(logic.startStability(case).connect(progress=quit_application))


logic.start("stability_cohort", "cases.csv", "ipmn-risk", jobs=2, progress=start_case_job_once).wait()
