"""Real PyTorch computing in Berth's host memory. It needs a process of its own."""

import ctypes
import importlib
import subprocess
import tempfile
import unittest
from pathlib import Path

import berth
from berth._library import PATH

torch = importlib.import_module("torch")


def allocate_cpu_tensors_from_berth() -> None:
    source = Path(__file__).with_name("cpu_allocator.cc")
    root = Path(torch.__path__[0])
    for library in (PATH, root / "lib/libc10.so"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    with tempfile.TemporaryDirectory() as folder:
        shim = f"{folder}/cpu_allocator.so"
        flags = ["-std=c++23", "-shared", "-fPIC", f"-I{root}/include"]
        subprocess.run(["g++", *flags, "-o", shim, source], check=True)
        ctypes.CDLL(shim).use_berth()


def train() -> list[float]:
    """Returns the losses of a small transformer, on batches whose length varies."""
    torch.manual_seed(0)
    with berth.lifetime("long"):
        model = torch.nn.TransformerEncoderLayer(128, 4, 4096, batch_first=True)
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    for length in (64, 200, 17, 256, 90, 200):
        berth.mark("step")
        berth.mark("forward")
        loss = model(torch.randn(2, length, 128)).abs().mean()
        berth.mark("backward")
        loss.backward()
        berth.mark("optimizer")
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


class TrainingTest(unittest.TestCase):
    expected: list[float]

    @classmethod
    def setUpClass(cls) -> None:
        berth.configure("backend:host")
        cls.expected = train()
        allocate_cpu_tensors_from_berth()

    def test_the_losses_are_those_of_pytorchs_allocator(self) -> None:
        for pages in (True, False):
            berth.configure(f"expandable_segments:{pages}")
            berth.reset_peak_memory_stats()
            self.assertEqual(train(), self.expected)
            self.assertGreater(berth.memory_stats()["allocated_bytes.all.peak"], 20 << 20)

    def test_running_out_raises_pytorchs_own_error_and_is_harmless(self) -> None:
        self.addCleanup(berth.set_limit, 1 << 60)
        berth.set_limit(1 << 30)
        for empty in (torch.empty, torch.ops.aten.empty):
            with self.assertRaisesRegex(
                torch.OutOfMemoryError, "(?s)^HOST out of memory.*1.00 GiB"
            ):
                empty([1 << 30])
        self.assertEqual(torch.ones(1 << 20).sum().item(), 1 << 20)
