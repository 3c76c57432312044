"""Choosing a device and a number of threads, on machines that stand-ins play."""

import subprocess
from contextlib import ExitStack

import pytest
import torch

import lightning_plants as lp
from helpers import noise, small_model, write
from lightning_plants.core.system import hardware, limits
from lightning_plants.core.system.threads import cores
from lightning_plants.inference.predictor import Predictor, runs_alike
from lightning_plants.training.memory import check_batch_fits


@pytest.fixture(autouse=True)
def _afresh():
    def forget():
        for function in (hardware.gpu_problem, hardware.default_device, limits.core_limits):
            function.cache_clear()

    forget()
    yield
    forget()


def test_a_gpu_that_torch_has_no_kernels_for_is_named_and_passed_over(monkeypatch, capsys):
    def run_kernel(device):
        if device.type == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(hardware, "_run_kernel", run_kernel)
    assert hardware.chosen_device(None).type == "cpu"
    assert "no kernel image" in capsys.readouterr().err
    with pytest.raises(lp.UserError, match="earlier CUDA"):
        hardware.chosen_device("cuda")


@pytest.mark.parametrize(("build", "cause"), [(None, "without CUDA"), ("13.0", "driver")])
def test_a_gpu_that_torch_does_not_see_is_named(monkeypatch, build, cause):
    listed = subprocess.CompletedProcess([], 0, b"GPU 0: GeForce")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    monkeypatch.setattr(hardware.subprocess, "run", lambda *_, **__: listed)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert cause in hardware.gpu_problem()


def test_a_device_must_run_the_model_to_be_chosen_for_it():
    assert runs_alike(small_model(), "cpu") and not runs_alike(small_model(), "meta")


@pytest.mark.parametrize(
    ("quota", "slurm", "expected"), [("max", "", 64), ("450000", "", 4), ("max", "3", 3)]
)
def test_cores_keep_to_a_containers_and_slurms_limits(
    tmp_path, monkeypatch, quota, slurm, expected
):
    write(tmp_path / "job/cpu.max", f"{quota} 100000\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", write(tmp_path / "own", "0::/job/step\n"))
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    assert cores() == expected


def test_blocks_that_overlap_as_two_threads_do_leave_tf32_as_it_was(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    first, second = ExitStack(), ExitStack()
    for block in (first, second):
        block.enter_context(hardware.without_tf32)
    first.close()
    assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    second.close()
    assert torch.backends.cudnn.allow_tf32  # which export reads


def test_prediction_keeps_float32_and_names_a_lack_of_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    model, seen, convolutions = small_model(), [], torch.backends.cudnn.conv

    def run_out(*_):
        seen.append(convolutions.fp32_precision)
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate")

    model.encoder.register_forward_hook(run_out)
    with pytest.raises(lp.UserError, match="run out of memory"):
        Predictor(model).predict(noise(0))
    assert seen == ["ieee"] and convolutions.fp32_precision != "ieee"


@pytest.mark.parametrize("held", [{"loss_graphs": 2000}, {"resident": 10**8}])
def test_the_memory_check_counts_what_a_gpu_holds(monkeypatch, held):
    monkeypatch.setattr("lightning_plants.training.memory.free_memory", lambda _: 10**8)
    job = small_model(), 8, 64, torch.device("cpu"), False, 1, 1
    check_batch_fits(*job)
    with pytest.raises(lp.UserError, match="does not fit"):
        check_batch_fits(*job, **held)
