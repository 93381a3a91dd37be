"""The disk cache of compiled kernels. A fault in it may cost a compilation, but never a result."""

import errno
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import numba
import pytest

from PancreasRadiomicsLib.features.kernels import cache, compile_pool
from support.shared_data import ROOT

SOURCE = """
from PancreasRadiomicsLib.features.kernels.jit import jit_short_kernel

FACTOR = 2
add_offset = None

@jit_short_kernel
def multiply(value):
    return value * FACTOR

@jit_short_kernel
def call_dependency(value):
    return add_offset(value)
"""
DEPENDENCY_SOURCE = """
from PancreasRadiomicsLib.features.kernels.jit import jit_helper

@jit_helper
def add_offset(value):
    return value + {offset}
"""


@pytest.fixture
def import_kernels(tmp_path, monkeypatch):
    """A function that imports a module as a new process would, with its cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def import_source(source=SOURCE, name="example_kernels"):
        path = tmp_path / f"{name}.py"
        path.write_text(source)
        cache._hash_file.cache_clear()
        cache._warn_once.cache_clear()
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
        monkeypatch.setitem(sys.modules, name, module)
        exec(compile(source, path, "exec"), vars(module))
        return module

    return import_source


def is_cache_hit(kernel, argument, expected):
    """Call the kernel, check its result, and return whether it was loaded rather than compiled."""
    hit_count = kernel._cache_hits.total()
    assert kernel(argument) == expected
    return kernel._cache_hits.total() > hit_count


def test_each_signature_is_compiled_once(import_kernels):
    for expected_hit in (False, True):
        kernel = import_kernels().multiply
        assert is_cache_hit(kernel, 3, 6) == expected_hit
        assert is_cache_hit(kernel, 0.25, 0.5) == expected_hit


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-900] + bytes(800) + data[-100:],
    ],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_corrupt_file_is_recompiled_and_replaced(import_kernels, tmp_path, corrupt):
    import_kernels().multiply(3)
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(corrupt(path.read_bytes()))
    assert not is_cache_hit(import_kernels().multiply, 3, 6)
    assert is_cache_hit(import_kernels().multiply, 3, 6)


def test_a_full_disk_costs_only_the_cache(import_kernels, tmp_path, monkeypatch, caplog):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert not is_cache_hit(import_kernels().multiply, 3, 6)
    assert "NUMBA_CACHE_DIR" in caplog.text
    assert list((tmp_path / "__pycache__").iterdir()) == []


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache directory does not follow HOME")
def test_a_read_only_installation_and_home_cost_only_the_cache(import_kernels, tmp_path, monkeypatch, caplog):
    for name in ("__pycache__", "home"):  # A file in place of a directory stops the root user too.
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert not is_cache_hit(import_kernels().multiply, 3, 6)
    assert "NUMBA_CACHE_DIR" in caplog.text


def test_a_changed_source_or_imported_constant_invalidates_the_entry(import_kernels):
    import_kernels().multiply(3)
    module = import_kernels()
    module.FACTOR = 5
    assert module.multiply(3) == 15
    assert import_kernels(SOURCE.replace("value * FACTOR", "value * FACTOR + 1")).multiply(3) == 7


def test_a_changed_kernel_in_another_module_invalidates_its_callers(import_kernels):
    for offset, expected_hit in ((1, False), (1, True), (2, False)):
        module = import_kernels()
        module.add_offset = import_kernels(DEPENDENCY_SOURCE.format(offset=offset), "dependency").add_offset
        assert is_cache_hit(module.call_dependency, 10, 10 + offset) == expected_hit


def test_a_kernel_can_be_compiled_against_one_that_was_loaded(import_kernels):
    assert not is_cache_hit(import_kernels().multiply, 3, 6)
    module = import_kernels()
    assert is_cache_hit(module.multiply, 3, 6)
    module.add_offset = module.multiply
    assert not is_cache_hit(module.call_dependency, 4, 8)


def test_the_outermost_callback_is_called_at_a_cache_miss(import_kernels):
    calls = []
    with (
        cache.on_cache_miss(lambda: calls.append("outer")),
        cache.on_cache_miss(lambda: calls.append("inner")),
    ):
        import_kernels().multiply(3)
    assert calls == ["outer"]


@pytest.mark.slow
def test_a_cache_miss_starts_one_subprocess_that_fills_the_cache(import_kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "shared"))
    monkeypatch.setattr(compile_pool, "get_thread_count", lambda: 2)
    processes = []
    start_subprocess = compile_pool._start_subprocess

    def record_subprocess(tasks):
        processes.append(start_subprocess(tasks))
        return processes[-1]

    monkeypatch.setattr(compile_pool, "_start_subprocess", record_subprocess)
    with compile_pool.compile_in_background(lambda: ["class:glcm", "class:shape"]):
        assert processes == []
        kernel = import_kernels().multiply
        assert (kernel(3), kernel(0.25)) == (6, 0.5)
        deadline = time.monotonic() + 120
        while not any((tmp_path / "shared").rglob("[!.]*.nbc")) and time.monotonic() < deadline:
            assert processes[0].poll() is None
            time.sleep(0.05)
    (process,) = processes
    assert process.args[-1] == "class:shape"
    assert process.poll() is not None
    assert any((tmp_path / "shared").rglob("[!.]*.nbc"))


@pytest.mark.slow
def test_after_the_warm_up_no_protocol_or_map_needs_the_compiler():
    from PancreasRadiomicsLib.features.warm_up import compile_kernels

    steps = []
    compile_kernels(lambda completed, total, _: steps.append((completed, total)))
    assert steps[-1][0] == steps[-1][1] == len(steps) - 1
    script = """
import sys
import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.protocol.loading import list_bundled_protocols

phantom = make_phantom(1, spacing_mm=(1.5, 1.5, 3))
inputs = phantom.images(), phantom.segmentation()
pr.extract(*inputs, "whole-pancreas")
print("numba.np.arraymath" in sys.modules)
for name in list_bundled_protocols():
    pr.extract(*inputs, name, roles=phantom.roles)
pr.feature_maps(*inputs, "whole-pancreas", ["Mean", "Idn", "RunEntropy", "ZoneEntropy", "Busyness"])
"""
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ, capture_output=True, text=True
    )
    assert (process.stdout.strip(), process.stderr) == ("False", "")
