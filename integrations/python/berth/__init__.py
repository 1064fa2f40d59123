"""Berth's caching allocator. To make it PyTorch's, call `berth.torch.install()`.

Where a function takes a device, the default is PyTorch's current one if PyTorch is using the GPU,
and otherwise device 0.
"""

from pathlib import Path as _Path

from berth import torch
from berth._allocator import (
    Lifetime,
    Phase,
    Settings,
    allocate,
    configure,
    empty_cache,
    free,
    label,
    lifetime,
    mark,
    memory_stats,
    record_history,
    record_stream,
    record_trace,
    reset_accumulated_memory_stats,
    reset_peak_memory_stats,
    set_limit,
    settings,
    snapshot,
    write_snapshot,
)
from berth._library import ArgumentError, BerthError, OutOfMemoryError

__version__: str = _Path(__file__).with_name("VERSION").read_text().strip()

__all__ = [
    "ArgumentError",
    "BerthError",
    "Lifetime",
    "OutOfMemoryError",
    "Phase",
    "Settings",
    "allocate",
    "configure",
    "empty_cache",
    "free",
    "label",
    "lifetime",
    "mark",
    "memory_stats",
    "record_history",
    "record_stream",
    "record_trace",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
    "set_limit",
    "settings",
    "snapshot",
    "torch",
    "write_snapshot",
]
