"""`kernscope.step` under the real `kernscope record`."""

import sys

import pytest

import kernscope
from kernscope._binary import call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="recording needs Linux")


def record(folder, program):
    call(["record", "-o", folder / "run", "--", sys.executable, "-c", "import kernscope, time\n" + program])
    return kernscope.load(folder / "run")


def test_sizes_give_the_throughput_and_a_flag_overrides_them(tmp_path):
    run = record(
        tmp_path, "for n in (10, 30, 20.5, 4):\n with kernscope.step(n, unit='audio seconds'): time.sleep(0.01)"
    )
    answer = run.json("steps", steps="all")
    rate, time_s = answer["throughput"], sum(row["duration_ns"] for row in answer["rows"]) / 1e9
    assert (len(answer["rows"]), rate["unit"], rate["samples_source"]) == (4, "audio seconds", "input")
    assert rate["samples_per_s"] == pytest.approx(64.5 / time_s)
    assert run.json("steps", steps="1..2")["throughput"]["batch_size"] == 25.25
    rate = run.json("steps", batch_size=7)["throughput"]
    assert (rate["batch_size"], rate["unit"]) == (7, "samples")


def test_a_plain_call_ends_the_step_before_it(tmp_path):
    with pytest.warns(kernscope.KernscopeWarning, match="lack a start or an end"):
        run = record(tmp_path, "for _ in range(4):\n kernscope.step(samples=8); time.sleep(0.01)")
        steps, rate = run.steps(), run.json("summary")["throughput"]
    assert len(steps) == 3 and steps["host_ns"].min() >= 10_000_000
    assert rate["batch_size"] == 8


def test_a_step_without_a_size_makes_the_rate_unknown(tmp_path):
    with pytest.warns(kernscope.KernscopeWarning, match="some steps have none"):
        run = record(tmp_path, "for n in (8, 8, 8, None):\n with kernscope.step(n): time.sleep(0.01)")
        rate = run.json("steps", steps="all")["throughput"]
    assert rate["samples_per_s"] is None and rate["steps_per_s"] > 0


def test_an_impossible_size_is_refused(tmp_path):
    with pytest.raises(kernscope.KernscopeError, match="finite number"):
        record(tmp_path, "kernscope.step(-1)")
