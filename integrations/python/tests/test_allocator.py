"""Tests of the installed package, on the sim device. check.sh runs them."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import berth

MIB = 1 << 20


def run_python(code: str, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if "_CONF" not in name}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, check=False
    )


class AllocatorTest(unittest.TestCase):
    def setUp(self) -> None:
        berth.configure("backend:sim")

    def test_passing_the_limit_raises_and_is_counted(self) -> None:
        berth.set_limit(1024 * MIB, device=1)
        held = berth.allocate(600 * MIB, device=1)
        with self.assertRaisesRegex(berth.OutOfMemoryError, "1.00 GiB"):
            berth.allocate(600 * MIB, device=1)
        berth.free(held, device=1)
        stats = berth.memory_stats(1)
        self.assertEqual(stats["allocated_bytes.all.peak"], 600 * MIB)
        self.assertEqual(stats["num_ooms"], 1)
        self.assertEqual(berth.empty_cache(1), stats["reserved_bytes.all.current"])
        berth.reset_peak_memory_stats(1)
        berth.reset_accumulated_memory_stats(1)
        self.assertEqual(berth.memory_stats(1)["allocated_bytes.all.peak"], 0)
        self.assertEqual(berth.memory_stats(1)["allocated_bytes.all.freed"], 0)

    def test_full_disk_is_not_out_of_memory(self) -> None:
        with self.assertRaisesRegex(berth.BerthError, "No space left") as caught:
            berth.write_snapshot("/dev/full")
        self.assertNotIsInstance(caught.exception, berth.OutOfMemoryError)

    def test_a_recorded_stream_delays_reuse(self) -> None:
        shared = berth.allocate(64 * MIB, device=2)
        berth.record_stream(shared, stream=7)
        berth.free(shared, device=2)
        self.assertNotEqual(berth.allocate(64 * MIB, device=2), shared)

    def test_bad_arguments_are_named(self) -> None:
        with self.assertRaisesRegex(ValueError, "-1 is out of range for a size"):
            berth.allocate(-1)
        with self.assertRaisesRegex(TypeError, "'float' .* integer"):
            berth.allocate(1e9)  # type: ignore[arg-type]
        with self.assertRaisesRegex(ValueError, "out of range for a device"):
            berth.allocate(8, device=1 << 32)
        with self.assertRaisesRegex(ValueError, "out of range for an address"):
            berth.free((1 << 64) + berth.allocate(8))
        with self.assertRaisesRegex(ValueError, "'fwd' is not one of step, forward"):
            berth.mark("fwd")  # type: ignore[arg-type]
        with self.assertRaisesRegex(ValueError, "expandible_segments"):
            berth.configure("expandible_segments:True")
        with self.assertRaisesRegex(ValueError, "live"):
            berth.free(4096)
        with self.assertRaisesRegex(berth.BerthError, "no-such-folder"):
            berth.write_snapshot("no-such-folder/snapshot.pickle")

    def test_a_snapshot_holds_the_history_and_its_labels(self) -> None:
        with berth.record_history():
            berth.mark("pinned")
            with berth.label("outer"), berth.lifetime("long"):
                with berth.label("inner"):
                    first = berth.allocate(3 * MIB)
                second = berth.allocate(5 * MIB)
            events = berth.snapshot()["device_traces"][0]
        allocations = {event["addr"]: event for event in events if event["action"] == "alloc"}
        self.assertIn("inner", str(allocations[first]))
        self.assertIn("outer", str(allocations[second]))

    def test_a_trace_is_written_even_if_the_block_raises(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.trace")
            with self.assertRaises(berth.OutOfMemoryError), berth.record_trace(path, device=3):
                berth.mark("step", device=3)
                berth.allocate(12345, device=3)
                berth.allocate(1 << 50, device=3)
            self.assertRegex(path.read_text(), r"m step\na \d+ 12345 ")

    def test_a_trace_outlasts_a_history_inside_it(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.trace")
            with berth.record_trace(path, device=4):
                with berth.record_history(device=4):
                    berth.allocate(111, device=4)
                    self.assertEqual(berth.snapshot()["device_traces"][4][-1]["size"], 111)
                berth.allocate(222, device=4)
            self.assertRegex(path.read_text(), r"a \d+ 111 \d+\na \d+ 222 ")

    def test_pytorchs_variable_is_read_and_reported(self) -> None:
        code = "import berth; print(berth.settings().variable, berth.memory_stats()['limit_bytes'])"
        result = run_python(code, PYTORCH_ALLOC_CONF="backend:sim,per_process_memory_fraction:0.5")
        self.assertEqual(result.stdout.split(), ["PYTORCH_ALLOC_CONF", str(40 << 30)])
