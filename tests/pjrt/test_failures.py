"""A plugin that cannot compile, allocate or launch costs a program none of its earlier tensors."""

import os

import pytest
from support import run_python


@pytest.mark.parametrize("function", ["COMPILE", "UPLOAD", "EXECUTE"])
def test_each_call_of_a_training_step_fails_in_turn(shim, function):
    run_python(
        f"""
        import sys
        sys.path.append({os.path.dirname(__file__)!r})
        from failing_in_turn import *

        for failures in (1, FOR_GOOD):
            for earlier_steps in [0] if {function} == COMPILE else [0, 2]:
                assert fail_in_turn({function}, failures, earlier_steps) >= 3
        assert torch.ponte.memory_stats()["active_bytes.all.current"] == 0
        """,
        PONTE_PAD="off",  # each turn needs a compile, and has a new size for that
        **shim,
    )


def test_a_graph_that_does_not_compile_spares_its_inputs_and_what_it_only_set_up(shim):
    run_python(
        """
        import ctypes, os, pytest, torch
        doom = (ctypes.c_int * 3).in_dll(ctypes.CDLL(os.environ["PONTE_TARGET"]), "shim_doom")
        updated, shared = torch.arange(4.0).to("ponte"), torch.ones(2, 2).to("ponte")
        twin, cast, made = shared.clone(), shared.half(), torch.full((4,), 3.0, device="ponte")
        updated.mul_(made)
        shared.view(torch.int16)[0].add_(1)
        made.add_(updated)
        doom[:] = 20, 0, 1
        with pytest.raises(torch.OutOfMemoryError, match="injected"):
            torch.ponte.synchronize()
        assert (updated.tolist(), made.tolist()) == ([0, 1, 2, 3], [3, 3, 3, 3])
        assert shared.tolist() == twin.tolist() == cast.tolist() == [[1, 1], [1, 1]]
        """,
        **shim,
    )


@pytest.mark.parametrize("failures", [1, 10**6])
@pytest.mark.parametrize("use", ["x + 1", "x.mul_(2)"])
def test_a_tensor_whose_padding_cannot_be_changed_keeps_its_contents(shim, use, failures):
    run_python(
        f"""
        import ctypes, os, pytest, torch
        from torch_ponte import _bridge
        doom = (ctypes.c_int * 3).in_dll(ctypes.CDLL(os.environ["PONTE_TARGET"]), "shim_doom")
        for seed in range(1, 9):
            expected = torch.arange(35.0 + 5 * seed).view(5, -1)
            x = expected.to("ponte")
            _bridge.pad_at_random(seed)
            doom[:] = 22, 0, {failures}
            result = {use}
            with pytest.raises(torch.OutOfMemoryError, match="injected"):
                torch.ponte.synchronize()
            assert x.cpu().equal(expected)
            doom[2] = 0
            assert x.add_(1).sum(0).cpu().equal((expected + 1).sum(0))
        assert torch.ponte.stats()["padding_waste"] > 0
        del x, result
        assert torch.ponte.memory_stats()["active_bytes.all.current"] == 0
        """,
        **shim,
    )
