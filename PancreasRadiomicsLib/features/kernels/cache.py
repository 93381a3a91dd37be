"""The disk cache of compiled kernels.

It uses numba's cache directories and serialisation, but replaces numba's index files. Unlike `cache=True`:

- A directory that is missing, read-only or full, or a corrupt file, costs only a recompilation.
- Each signature has its own file, so concurrent processes cannot overwrite each other's entries.
- An entry is stale when a kernel or constant that it uses from another module has changed.
- Loading an entry does not import numba's compiler, which would double the start-up time of a command.
- Its LLVM bitcode is parsed only if another kernel links to it, which halves the time to load it.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property, partial
from pathlib import Path

import llvmlite.binding as llvm
import numba
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.codegen import Codegen
from numba.core.compiler import CompileResult
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from ...errors import InputError
from ...files import open_atomic_path

_logger = logging.getLogger("PancreasRadiomicsLib")
#: Code that calls numba's memory runtime needs it to be compiled first, which takes about 50 ms.
_RUNTIME_SYMBOL_PREFIX = b"NRT_"
_CHECKSUM_LENGTH = hashlib.sha256().digest_size
#: Modules that affect the machine code, or the payload, of any kernel.
_COMMON_SOURCES = tuple(str(Path(__file__).with_name(name)) for name in ("cache.py", "jit.py", "simd.py"))
_backends: dict[Path, CompileResultCacheImpl] = {}
_miss_callback: ContextVar[Callable[[], None] | None] = ContextVar("miss_callback", default=None)


@contextmanager
def on_cache_miss(callback: Callable[[], None]) -> Iterator[None]:
    """Within the block, call `callback` before compiling a kernel whose cache directory is writable.

    In nested blocks, the outermost callback applies.
    """
    token = _miss_callback.set(_miss_callback.get() or callback)
    try:
        yield
    finally:
        _miss_callback.reset(token)


class KernelCache(NullCache):
    """The cache of one kernel. A file holds a checksum of the sources and the payload, then the payload."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def load_overload(self, signature: object, target_context: BaseContext) -> CompileResult | None:
        """Return the compiled overload, or None if numba must compile it."""
        payload = self._read_payload(signature, target_context.codegen())
        if payload is not None and self._backend is not None:
            if _RUNTIME_SYMBOL_PREFIX in payload:
                rtsys.initialize(target_context)
            return _load_payload(payload, target_context, self._backend)
        _warn_once("Compiling the engine for this computer. This happens once and takes a few seconds.")
        if self._backend is not None and (callback := _miss_callback.get()):
            callback()
        return None

    def save_overload(self, signature: object, compile_result: CompileResult) -> None:
        """Store a compiled overload if possible."""
        if self._backend is not None:
            if not self._backend.check_cachable(compile_result):
                return
            payload = _make_payload(compile_result, self._backend)
            with suppress(InputError):
                with open_atomic_path(self._get_path(signature, compile_result.codegen)) as temp_path:
                    temp_path.write_bytes(self._compute_checksum(payload) + payload)
                return
        _warn_once(
            "The compiled engine cannot be saved, so the next run will compile it again: "
            "set NUMBA_CACHE_DIR to a writable directory with free space."
        )

    @cached_property
    def _backend(self) -> CompileResultCacheImpl | None:
        """numba's locator and serialiser, or None if no cache directory is writable."""
        directory = Path(self._function.__code__.co_filename).parent
        if directory not in _backends:  # Locating tests the directory by writing to it, so it is done once.
            with suppress(RuntimeError):
                _backends[directory] = CompileResultCacheImpl(self._function)
        return _backends.get(directory)

    def _read_payload(self, signature: object, codegen: Codegen) -> bytes | None:
        if self._backend is None:
            return None
        try:
            content = self._get_path(signature, codegen).read_bytes()
        except OSError:
            return None
        payload = content[_CHECKSUM_LENGTH:]
        return payload if content[:_CHECKSUM_LENGTH] == self._compute_checksum(payload) else None

    def _get_path(self, signature: object, codegen: Codegen) -> Path:
        versions = (sys.version_info[:2], getattr(sys, "abiflags", ""), numba.__version__)
        key = repr((str(signature), codegen.magic_tuple(), versions, numba.config.BOUNDSCHECK))
        module_name = self._function.__module__.rpartition(".")[2]
        name = f"{module_name}.{self._function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"
        assert self._backend is not None
        return Path(self._backend.locator.get_cache_path()) / name

    def _compute_checksum(self, payload: bytes) -> bytes:
        digest = hashlib.sha256(payload)
        for path in _COMMON_SOURCES:
            digest.update(_hash_file(path))
        for dependency in _iter_dependencies(self._function, set()):
            digest.update(dependency)
        return digest.digest()


def _make_payload(compile_result: CompileResult, backend: CompileResultCacheImpl) -> bytes:
    """Serialise as numba does, but with the bitcode, and the symbols that it defines, kept apart."""
    (name, kind, (object_code, bitcode)), *description = backend.reduce(compile_result)
    module = llvm.parse_bitcode(bitcode)
    symbols = {
        value.name for value in (*module.functions, *module.global_variables) if not value.is_declaration
    }
    library = (name, kind, (object_code, llvm.parse_assembly("").as_bitcode()))
    return bytes(dumps(((library, *description), symbols, bitcode)))


def _load_payload(payload: bytes, context: BaseContext, backend: CompileResultCacheImpl) -> CompileResult:
    """Invert `_make_payload`."""
    reduced, symbols, bitcode = pickle.loads(payload)
    context.codegen()._engine._defined_symbols.update(symbols)
    compile_result = backend.rebuild(context, reduced)
    compile_result.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
    return compile_result


def _iter_dependencies(function: Callable[..., object], visited: set[object]) -> Iterator[bytes]:
    """Yield the source hash of `function` and of the kernels and intrinsics it calls, and their constants."""
    visited.add(function)
    yield _hash_file(function.__code__.co_filename)
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, int | float):
            yield f"{name}={value!r}".encode()
        elif value is not None and hasattr(value, "py_func") and value.py_func not in visited:
            yield from _iter_dependencies(value.py_func, visited)
        elif isinstance(value, _Intrinsic):
            yield _hash_file(value._defn.__code__.co_filename)


@cache
def _hash_file(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


@cache
def _warn_once(message: str) -> None:
    _logger.warning(message)
