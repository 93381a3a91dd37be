"""The worker's request loop. It runs one request at a time, until Slicer closes the pipe."""

import _thread
import inspect
import io
import logging
import os
import queue
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import NoReturn, cast

from ..errors import InputError
from ..io.cases.options import CaseOptions
from . import codec, messages
from .payloads import CasePayload
from .process import terminate_process_tree

_READ_BYTES = 1 << 20

type _ReplySender = Callable[[messages.WorkerReply], None]


class WorkerServer:
    """Reads requests from the file descriptor `request_fd`, and writes replies to `reply_fd`."""

    def __init__(
        self, request_fd: int, reply_fd: int, temp_directory: str | None, shutdown_timeout_s: float
    ) -> None:
        self._request_fd = request_fd
        self._reply_stream = os.fdopen(reply_fd, "wb")
        self._temp_directory = temp_directory
        self._shutdown_timeout_s = shutdown_timeout_s
        self._send_lock = threading.Lock()
        self._received_chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def serve(self) -> NoReturn:
        """Run until the request pipe closes, which also interrupts the running request; then exit."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.stdout = _ForwardingStream("stdout", self._send_reply)
        sys.stderr = _ForwardingStream("stderr", self._send_reply)
        logging.getLogger("PancreasRadiomicsLib").addHandler(_NoticeHandler(self._send_reply))
        try:
            self._send_reply(messages.Started(os.getpid()))
            threading.Thread(target=self._read_requests, daemon=True).start()
            decoder = codec.MessageDecoder()
            while chunk := self._received_chunks.get():
                self._handle_requests(decoder, chunk)
        except (KeyboardInterrupt, BrokenPipeError):
            pass
        finally:
            self._exit_process()

    def _read_requests(self) -> None:
        """Read the pipe in a thread, so that its closing is noticed during a request."""
        while chunk := os.read(self._request_fd, _READ_BYTES):
            self._received_chunks.put(chunk)
        self._received_chunks.put(b"")
        if sys.platform == "win32":
            _thread.interrupt_main()
        else:  # A real signal also interrupts a blocking system call.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(self._shutdown_timeout_s)
        self._exit_process()

    def _exit_process(self) -> NoReturn:
        if self._temp_directory:
            shutil.rmtree(self._temp_directory, ignore_errors=True)
        terminate_process_tree(os.getpid())
        time.sleep(1)  # On Windows, taskkill finds the children only while their parent is running.
        os._exit(0)

    def _handle_requests(self, decoder: codec.MessageDecoder, chunk: bytes) -> None:
        try:
            for message in decoder.feed(chunk):
                envelope = cast(messages.RequestEnvelope, message)
                os.chdir(envelope.working_directory)
                self._send_reply(messages.Completed(self._run_request(envelope.request)))
        except InputError as error:
            self._send_reply(messages.Rejected(error))
        except OSError as error:
            self._send_reply(messages.Rejected(InputError(str(error), code="os_error", value=error.filename)))
        except MemoryError:
            remedy = "close other programs and try again"
            memory_error = InputError("The computer ran out of memory", code="out_of_memory", remedy=remedy)
            self._send_reply(messages.Rejected(memory_error))
        except Exception:
            self._send_reply(messages.Failed(traceback.format_exc()))

    def _run_request(self, request: messages.WorkerRequest[object]) -> object:
        function = cast(Callable[..., object], codec.resolve_library_name(request.function_name))
        signature = inspect.signature(function)
        options = dict(request.options)
        if "progress" in signature.parameters:
            options["progress"] = self._send_progress
        _check_arguments(function.__name__, signature, request.arguments, options)
        arguments = [
            argument.build() if isinstance(argument, CasePayload) else argument
            for argument in request.arguments
        ]
        return function(*arguments, **options)

    def _send_progress(self, completed_count: int, total_count: int, description: str) -> None:
        self._send_reply(messages.Progress(completed_count, total_count, description))

    def _send_reply(self, reply: messages.WorkerReply) -> None:
        chunks = codec.encode_message(reply)
        with self._send_lock:
            self._reply_stream.writelines(chunks)
            self._reply_stream.flush()


def _check_arguments(
    function_name: str,
    signature: inspect.Signature,
    arguments: Sequence[object],
    options: Mapping[str, object],
) -> None:
    """Reject arguments that do not match `signature`. The console's methods forward theirs unchecked."""
    parameters = list(signature.parameters.values())
    if parameters and parameters[-1].kind is Parameter.VAR_KEYWORD and "CaseOptions" in str(parameters[-1]):
        parameters[-1:] = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in CaseOptions.__annotations__
        ]
    try:
        inspect.Signature(parameters).bind(*arguments, **options)
    except TypeError as error:
        raise InputError(
            f"Invalid arguments for {function_name} ({error})",
            code="invalid_arguments",
            remedy=f"its parameters are {', '.join(parameter.name for parameter in parameters)}",
        ) from None


class _ForwardingStream(io.TextIOBase):
    """Replaces a standard stream, and sends what is written to it as `Output` replies."""

    def __init__(self, stream_name: str, send_reply: _ReplySender) -> None:
        self._stream_name = stream_name
        self._send_reply = send_reply

    def write(self, text: str) -> int:
        self._send_reply(messages.Output(self._stream_name, text))
        return len(text)


class _NoticeHandler(logging.Handler):
    """Sends the library's logged warnings as `Notice` replies."""

    def __init__(self, send_reply: _ReplySender) -> None:
        super().__init__(logging.WARNING)
        self._send_reply = send_reply

    def emit(self, record: logging.LogRecord) -> None:
        self._send_reply(messages.Notice(record.getMessage()))
