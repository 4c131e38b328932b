"""Behavior without Triton, on Windows, on macOS and under SLURM, with mocks of those platforms."""

import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock, call

import psutil
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from ermakov.core import backend, runtime
from ermakov.core.runtime import limit_torch_threads
from ermakov.experiments.sweep import local
from tests.support import ROOT, run_python

# Only torch's Linux build for CUDA installs Triton, and only CUDA tensors import these modules.
TRITON_MODULES = {"ermakov.nn.kernels"}


def test_only_kernel_modules_need_triton_or_dask_to_import():
    scripts = [path.stem for path in ROOT.glob("*.py")]
    code = f"""if True:
        import importlib, json, pkgutil, sys
        sys.modules.update(triton=None, dask=None, distributed=None)
        import ermakov
        modules = pkgutil.walk_packages(ermakov.__path__, "ermakov.")
        failed_names = []
        for name in {{*{scripts}, *(module.name for module in modules)}} - {{"ermakov.__main__"}}:
            try:
                importlib.import_module(name)
            except ImportError:
                failed_names.append(name)
        print(json.dumps(failed_names))
    """
    result = run_python("-c", code)
    assert result.returncode == 0, result.stderr
    assert set(json.loads(result.stdout)) == TRITON_MODULES


def test_cuda_device_without_triton_raises(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(ValueError, match="device cuda needs Triton"):
        backend.require_device("cuda")


def test_allocator_is_unchanged_without_glibc(monkeypatch):
    load_library = Mock()
    monkeypatch.setattr(runtime, "ctypes", SimpleNamespace(CDLL=load_library))
    monkeypatch.setattr(runtime, "platform", SimpleNamespace(libc_ver=lambda: ("", "")))
    runtime.retain_freed_memory.__wrapped__()
    load_library.assert_not_called()


@pytest.mark.parametrize("is_reaped", [True, False], ids=["reaped", "zombie"])
def test_worker_exits_with_parent_although_getppid_is_constant(is_reaped, monkeypatch):
    """On Windows, os.getppid() keeps returning the PID of a dead parent."""
    command = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as parent:

        def kill_parent_at_third_poll(_seconds):
            assert mock_sleep.call_count <= 3, "the worker did not detect its parent's exit"
            if mock_sleep.call_count == 3:
                parent.kill()
                os.waitid(os.P_PID, parent.pid, os.WEXITED | (0 if is_reaped else os.WNOWAIT))

        mock_sleep = Mock(side_effect=kill_parent_at_third_poll)
        mock_os = SimpleNamespace(getppid=lambda: parent.pid, _exit=Mock())
        monkeypatch.setattr(local, "os", mock_os)
        monkeypatch.setattr(local, "time", SimpleNamespace(sleep=mock_sleep))
        local._exit_with_parent(parent.pid)
    assert mock_sleep.call_count == 3
    mock_os._exit.assert_called_once_with(1)


def test_worker_exits_if_parent_died_before_it_started(monkeypatch):
    mock_exit = Mock()
    monkeypatch.setattr(local, "os", SimpleNamespace(_exit=mock_exit))
    monkeypatch.setattr(psutil, "Process", Mock(side_effect=psutil.NoSuchProcess(123)))
    local._exit_with_parent(123)
    mock_exit.assert_called_once_with(1)


def mock_macos(monkeypatch, accelerate):
    monkeypatch.setattr(runtime, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(
        runtime, "ctypes", SimpleNamespace(CDLL={runtime.ACCELERATE_PATH: accelerate}.get)
    )


@pytest.mark.parametrize("limit_threads", [runtime.limit_blas_threads, limit_torch_threads])
@pytest.mark.parametrize("previous_mode", [0, 1], ids=["multi-threaded", "single-threaded"])
def test_accelerate_is_limited_and_restored(limit_threads, previous_mode, monkeypatch):
    accelerate = SimpleNamespace(BLASGetThreading=lambda: previous_mode, BLASSetThreading=Mock())
    mock_macos(monkeypatch, accelerate)
    with pytest.raises(KeyboardInterrupt), limit_threads():
        accelerate.BLASSetThreading.assert_called_once_with(1)
        raise KeyboardInterrupt
    assert accelerate.BLASSetThreading.mock_calls == [call(1), call(previous_mode)]


def test_other_libraries_are_limited_before_macos_15(monkeypatch):
    def get_thread_counts():
        return [pool["num_threads"] for pool in threadpool_info()]

    mock_macos(monkeypatch, SimpleNamespace())
    with threadpool_limits(2):
        previous_counts = get_thread_counts()
        with runtime.limit_blas_threads():
            assert set(get_thread_counts()) == {1}
        assert get_thread_counts() == previous_counts


def test_local_workers_start_with_accelerate_limited(monkeypatch):
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "8")

    def read_limit(_provenance):
        return os.environ["VECLIB_MAXIMUM_THREADS"]

    jobs = [SimpleNamespace(settings=index, run=read_limit) for index in range(2)]
    assert list(local.LocalWorkers(2).run(jobs)) == [["1"], ["1"]]


SCALING_PAGE = (ROOT / "docs/scaling.md").read_text(encoding="utf-8")
SLURM_SCRIPTS = re.findall(
    r"(\d+) (cores|GPUs):\n\n```sh\n(#!/bin/bash\n.*?)```", SCALING_PAGE, re.S
)


def test_every_slurm_script_states_its_resources():
    assert [unit for _, unit, _ in SLURM_SCRIPTS] == ["cores", "GPUs"]
    assert SCALING_PAGE.count("#!/bin/bash") == len(SLURM_SCRIPTS)


@pytest.mark.parametrize(
    ("stated_count", "unit", "script"), SLURM_SCRIPTS, ids=[unit for _, unit, _ in SLURM_SCRIPTS]
)
def test_slurm_script_requests_stated_resources(stated_count, unit, script):
    directives = " ".join(re.findall(r"^#SBATCH (.*)", script, re.MULTILINE))
    options = dict(re.findall(r"--([\w-]+)=(\S+)", directives))
    task_count = int(options["ntasks"])
    totals = {
        "cores": task_count * int(options["cpus-per-task"]),
        "GPUs": task_count * int(options.get("gpus-per-task", 0)),
    }
    assert totals[unit] == int(stated_count)
    assert ("--device cuda" in script) == (totals["GPUs"] > 0)
    # One worker for each task, whose memory limit is that task's allocation.
    (worker_command,) = re.findall(r"^srun dask worker .*", script, re.MULTILINE)
    assert "--nworkers 1 --nthreads 1" in worker_command
    assert f"--memory-limit {options['mem-per-cpu']}iB" in worker_command
