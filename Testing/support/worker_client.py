"""Drives a worker process through its pipes, as Slicer does, but without Qt."""

import os
import subprocess
import sys
from pathlib import Path

from PancreasRadiomicsLib.worker import codec, messages, process


class WorkerClient(subprocess.Popen):
    def __init__(self, temp_directory=None):
        environment = os.environ | process.build_worker_environment(None, temp_directory)
        environment.setdefault("NUMBA_CACHE_DIR", "")  # Reuse the kernels that other tests have compiled.
        argv = [sys.executable, *process.PYTHON_ARGUMENTS]
        super().__init__(argv, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.decoder = codec.MessageDecoder()
        self.replies = []

    def send_request(self, request):
        self.stdin.writelines(codec.encode_message(messages.RequestEnvelope(request, Path.cwd())))
        self.stdin.flush()

    def run_request(self, request):
        """Send `request` and return its final reply. All its replies are in `replies`."""
        self.send_request(request)
        self.replies = []
        while not (self.replies and isinstance(self.replies[-1], messages.FinalReply)):
            chunk = self.stdout.read1()
            assert chunk, "the worker exited"
            self.replies += self.decoder.feed(chunk)
        return self.replies[-1]
