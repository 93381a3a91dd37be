"""Jobs and workers in the real application."""

import os
import signal
import sys
import tempfile
import unittest
from contextlib import suppress
from pathlib import Path

import numpy as np
import slicer
from logic_test_case import LogicTestCase, logic

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsBackend.logic import Cancelled, WorkerError
from PancreasRadiomicsBackend.worker_pool import get_shared_pool
from PancreasRadiomicsLib.worker import operations
from support.slicer_app import wait_until


def list_group_processes(leader_pid):
    """Return the IDs of the running processes in a worker's process group."""
    pids = []
    for stat_path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, group_id = stat_path.read_text().rpartition(")")[2].split()[:3]
            if state != "Z" and int(group_id) == leader_pid:
                pids.append(stat_path.parent.name)
    return pids


def list_temp_directories():
    return set(Path(tempfile.gettempdir()).glob("PancreasRadiomics-*"))


def record_events(job):
    """Return a list to which the name of each of the job's final callbacks is appended."""
    events = []
    job.connect(
        **{name: lambda *_, name=name: events.append(name) for name in ("done", "failed", "cancelled")}
    )
    return events


class Callbacks(LogicTestCase):
    def test_each_job_invokes_exactly_one_final_callback(self):
        jobs = [
            logic.startExtract(self.case, name) for name in ("ipmn-risk", "invalid", "ipmn-risk", "ipmn-risk")
        ]
        events = [record_events(job) for job in jobs]
        jobs[2].discard()
        wait_until(lambda: not Job.active_jobs)
        jobs[0].cancel()
        self.assertEqual(events, [["done"], ["failed"], ["cancelled"], ["done"]])
        np.testing.assert_array_equal(list(jobs[0].wait().values()), list(jobs[3].wait().values()))

    def test_a_discarded_job_keeps_the_worker_and_delivers_no_result(self):
        original_pids = {worker.pid for worker in get_shared_pool().workers}
        old_job = logic.startExtract(self.case, "whole-pancreas")
        old_job.connect(progress=lambda *_: old_job.discard())
        self.assertEqual(logic.startExtract(self.case, "ipmn-risk").wait().protocol.name, "ipmn-risk")
        self.assertRaises(Cancelled, old_job.wait)
        self.assertTrue(original_pids & {worker.pid for worker in get_shared_pool().workers})

    def test_a_job_can_await_a_job_that_has_finished(self):
        finished_job = logic.startLoadProtocol("ipmn-risk")
        self.assertIs(finished_job.wait(), Job(finished_job.await_result()).wait())

    def test_removing_a_node_cancels_only_its_jobs(self):
        other_case = logic.loadSample()
        events = [record_events(logic.startExtract(case)) for case in (self.case, other_case)]
        slicer.mrmlScene.RemoveNode(self.case.segmentation)
        wait_until(lambda: not Job.active_jobs)
        self.assertEqual(events, [["cancelled"], ["done"]])

    def test_finished_jobs_remove_their_observers(self):
        def count_observers():
            return [str(subject).count("Observer (") for subject in (slicer.mrmlScene, *self.case.nodes)]

        original_counts = count_observers()
        jobs = [logic.startExtract(self.case, name) for name in ("ipmn-risk", "invalid", "ipmn-risk")]
        self.assertNotEqual(count_observers(), original_counts)
        record_events(jobs[1])
        jobs[2].cancel()
        wait_until(lambda: not Job.active_jobs)
        self.assertEqual(count_observers(), original_counts)


@unittest.skipUnless(sys.platform == "linux", "processes are listed through /proc")
class Termination(LogicTestCase):
    def check_interrupted_cohort_run(self, interrupt, expected_error=Cancelled):
        original_directories = list_temp_directories()
        original_workers = set(get_shared_pool().workers)
        cases = self.write_case_list(200)
        job = logic.startRequest(
            operations.STABILITY_COHORT(cases, "whole-pancreas", self.directory / "out", jobs=2)
        )
        job.connect(failed=lambda _: None)
        wait_until(lambda: set(get_shared_pool().workers) - original_workers)
        (worker,) = set(get_shared_pool().workers) - original_workers
        wait_until(lambda: worker.pid and len(list_group_processes(worker.pid)) >= 3)
        self.assertEqual(len(logic.extract(self.case.image, self.case.segmentation)), 924)
        self.assertTrue(job.running)
        interrupt(job, worker.pid)
        self.assertRaises(expected_error, job.wait)
        wait_until(lambda: worker.finished and not list_group_processes(worker.pid), 20)
        self.assertLessEqual(list_temp_directories(), original_directories)

    def test_cancelling(self):
        self.check_interrupted_cohort_run(lambda job, _: job.cancel())

    def test_cancelling_an_unresponsive_worker(self):
        self.check_interrupted_cohort_run(lambda job, pid: (os.kill(pid, signal.SIGSTOP), job.cancel()))

    def test_killing_the_worker(self):
        self.check_interrupted_cohort_run(lambda _, pid: os.kill(pid, signal.SIGKILL), WorkerError)

    def test_closing_the_scene(self):
        self.check_interrupted_cohort_run(lambda *_: slicer.mrmlScene.Clear())

    def test_reloading_the_module(self):
        slicer.util.getModuleLogic("PancreasRadiomics")
        self.check_interrupted_cohort_run(lambda *_: slicer.util.reloadScriptedModule("PancreasRadiomics"))

    def test_the_resident_worker_is_restarted_after_being_killed_while_idle(self):
        logic.shutdown()
        logic.extract(self.case.image, self.case.segmentation)
        (worker,) = get_shared_pool().workers
        os.kill(worker.pid, signal.SIGKILL)
        wait_until(lambda: worker.finished)
        self.assertEqual(len(logic.extract(self.case.image, self.case.segmentation)), 924)
