"""Tests beside a real PyTorch, with no GPU. Its pluggable allocator is played by a mock."""

import ctypes
import importlib
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import berth

torch = importlib.import_module("torch")
MIB = 1 << 20


class TorchTest(unittest.TestCase):
    def setUp(self) -> None:
        berth.configure("backend:sim")

    def choose_cuda(self) -> None:
        cuda = berth.Settings("cuda", None)
        self.enterContext(mock.patch("berth._allocator.settings", return_value=cuda))

    def test_install_says_why_it_cannot(self) -> None:
        with self.assertRaisesRegex(berth.BerthError, "settings choose sim"):
            berth.torch.install()
        self.choose_cuda()
        self.enterContext(mock.patch("torch.version.cuda", None))
        with self.assertRaisesRegex(berth.BerthError, "without CUDA"):
            berth.torch.install()
        self.enterContext(mock.patch("torch.version.cuda", "13.0"))
        self.enterContext(mock.patch("torch.cuda.is_initialized", return_value=True))
        with self.assertRaisesRegex(berth.BerthError, "earlier"):
            berth.torch.install()

    def install(self) -> mock.Mock:
        """Returns what stands for the constructor of the pluggable allocator."""
        self.choose_cuda()
        self.enterContext(mock.patch("torch.version.cuda", "13.0"))
        self.enterContext(mock.patch.dict(vars(torch._C)))
        create = mock.Mock()
        change = mock.Mock()
        vars(torch._C).update(_cuda_customAllocator=create, _cuda_changeCurrentAllocator=change)
        berth.torch.install()
        berth.torch.install()
        change.assert_called_once_with(create.return_value)
        return create

    def test_install_sets_the_hooks_and_serves_pytorchs_statistics(self) -> None:
        create = self.install()
        hooks = create.return_value
        pointer, size, device = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        malloc = ctypes.CFUNCTYPE(pointer, size, device, pointer)(create.call_args.args[0])
        free = ctypes.CFUNCTYPE(None, pointer, size, device, pointer)(create.call_args.args[1])
        record = ctypes.CFUNCTYPE(None, pointer, pointer)(
            *hooks.set_record_stream_fn.call_args.args
        )
        reset = ctypes.CFUNCTYPE(None)(*hooks.set_reset_fn.call_args.args)
        tensor = malloc(8 * MIB, 4, None)
        record(tensor, 1)
        free(tensor, 8 * MIB, 4, None)

        self.enterContext(mock.patch("torch.cuda.memory.is_initialized", return_value=True))
        self.assertEqual(torch.cuda.memory_stats(4)["active_bytes.all.current"], 8 * MIB)
        self.assertEqual(torch.cuda.max_memory_allocated(4), 8 * MIB)
        self.assertIn("8192 KiB", torch.cuda.memory_summary(4))
        torch.cuda.reset_peak_memory_stats(4)
        self.assertEqual(torch.cuda.max_memory_allocated(4), 0)
        reset()
        self.assertEqual(torch.cuda.memory_reserved(4), 0)

    def test_install_sets_the_pool_hooks(self) -> None:
        hooks = self.install().return_value
        hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_uint64, ctypes.c_uint64)
        begin = hook(*hooks.set_begin_allocate_to_pool.call_args.args)
        end = hook(*hooks.set_end_allocate_to_pool_fn.call_args.args)
        not_found = 3
        self.assertEqual([begin(0, 0, 1), end(0, 0, 1), end(0, 0, 1)], [0, 0, not_found])

    def test_pytorchs_functions_record_history_and_take_snapshots(self) -> None:
        self.install()
        memory = torch.cuda.memory

        def sizes_in_history() -> list[int]:
            return [
                event["size"]
                for event in memory._snapshot()["device_traces"][0]
                if event["action"] == "alloc"
            ]

        memory._record_memory_history()
        berth.allocate(111)
        memory._record_memory_history()
        berth.allocate(222)
        self.assertEqual(sizes_in_history(), [111, 222])
        memory._record_memory_history(enabled=None)
        self.assertEqual(sizes_in_history(), [])
        memory._record_memory_history(True, trace_alloc_max_entries=2)
        for size in (1, 2, 3):
            berth.allocate(size)
        self.assertEqual(sizes_in_history(), [2, 3])
        memory._record_memory_history(False)
        self.assertGreater(torch.cuda.memory_snapshot()[0]["allocated_size"], 0)

    def test_the_library_works_beside_other_copies_of_protobuf_and_abseil(self) -> None:
        importlib.import_module("onnx")
        importlib.import_module("onnxruntime")
        berth.allocate(3 * MIB, device=5)
        with tempfile.TemporaryDirectory() as folder:
            berth.write_snapshot(Path(folder, "state.pb"))
            self.assertGreater(Path(folder, "state.pb").stat().st_size, 0)
        viewer = importlib.import_module("torch.cuda._memory_viz")
        self.assertIn("total_allocated", viewer.segsum(berth.snapshot()))
