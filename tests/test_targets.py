"""The kernel tests again: with bounds checks, and compiled for other processors."""

import os
import platform
import subprocess
import sys

import pytest

from support import ROOT

X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param({"NUMBA_BOUNDSCHECK": "1"}, id="bounds"),
        pytest.param({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}, id="avx2", marks=X86),
        pytest.param({"NUMBA_CPU_NAME": "generic"}, id="generic"),
    ],
)
def test_kernels(variables):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-x",
        "-n0",
        "-p",
        "no:cacheprovider",
        "tests/kernels",
        "tests/descent",
    ]
    done = subprocess.run(
        command, cwd=ROOT, env={**os.environ, **variables}, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]


def test_the_vector_primitives_compile_for_arm():
    import llvmlite.binding as llvm
    import numba
    import numpy as np

    from bigtsne.kernels import lanes as v
    from bigtsne.kernels.maths import exp2

    @numba.njit(_nrt=False)
    def everything(table, rows, halves, ticket):
        x, y, _, _ = v.gather4(table, 0, rows, 0)
        v.store(table, 0, exp2(v.sqrt(x) / v.load(halves, 0)))
        return v.pack(table, 0, x, (x < y) & v.first(v.claim(ticket))) + v.total(y) + v.least(x)

    everything(np.ones((16, 4), "f4"), np.zeros(16, "u4"), np.ones(16, "u2"), np.zeros(1, "i8"))
    (source,) = everything.inspect_llvm().values()
    assert "llvm.x86" not in source
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    except RuntimeError:
        pytest.skip("this llvmlite has no Arm back end")
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert ".4s" in machine.emit_assembly(module)
