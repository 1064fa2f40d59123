"""Berth as PyTorch's CUDA allocator."""

import importlib
from contextlib import ExitStack
from typing import Any

from berth import _allocator
from berth._library import PATH, STATISTICS, BerthError, address_of, library

# PyTorch does nothing, silently, for a hook that is not set.
_HOOKS = {
    "set_record_stream_fn": "berth_record_stream",
    "set_reset_fn": "berth_empty_cache",
    "set_memory_fraction_fn": "berth_set_memory_fraction",
    "set_base_alloc_fn": "berth_base_allocation",
}

# These announce captures. Without them, graphs that share a pool each hold their own memory, and
# memory passes between streams only when the device is full. Releases that spell the first
# differently give both other parameters.
_POOL_HOOKS = {
    "set_begin_allocate_to_pool": "berth_begin_graph_pool",
    "set_end_allocate_to_pool_fn": "berth_end_graph_pool",
}

_STATISTIC_PATHS = [(groups, field) for *groups, field in (name.split(".") for name in STATISTICS)]
_histories: dict[int, ExitStack] = {}  # Those that PyTorch's function began, by device.


def _nested_stats(device: int) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    values = _allocator.memory_stats(device).values()
    for (groups, field), value in zip(_STATISTIC_PATHS, values, strict=True):
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[field] = value
    return nested


def _record_history(
    enabled: str | None,
    _context: object,
    _stacks: object,
    max_entries: int,
    clear: bool = False,
    *_: object,
) -> None:
    if enabled != "all" or clear:
        while _histories:
            _histories.popitem()[1].close()
    device = _allocator.current_device()
    if enabled == "all" and device not in _histories:
        history = ExitStack()
        history.enter_context(_allocator.record_history(max_entries, device))
        _histories[device] = history


def _record_history_legacy(enabled: bool, _context: object, max_entries: int, *_: object) -> None:
    _record_history("all" if enabled else None, None, None, max_entries)


# Functions of torch._C that have no hook. Once the allocator has been replaced they raise, or go on
# describing the old one.
_REPLACEMENTS: dict[str, object] = {
    "_cuda_memoryStats": _nested_stats,
    "_cuda_resetPeakMemoryStats": _allocator.reset_peak_memory_stats,
    "_cuda_resetAccumulatedMemoryStats": _allocator.reset_accumulated_memory_stats,
    "_cuda_memorySnapshot": lambda *_: _allocator.snapshot(),
    "_cuda_record_memory_history": _record_history,
    "_cuda_record_memory_history_legacy": _record_history_legacy,
    "_accelerator_getDeviceStats": _nested_stats,
    "_accelerator_resetPeakStats": _allocator.reset_peak_memory_stats,
    "_accelerator_resetAccumulatedStats": _allocator.reset_accumulated_memory_stats,
}


def install() -> None:
    """Replaces PyTorch's CUDA allocator. Call it before anything uses the GPU.

    PyTorch's statistics, snapshots and history then come from Berth. Calling again does nothing.
    """
    torch = importlib.import_module("torch")
    if getattr(torch._C, "_cuda_memoryStats", None) is _nested_stats:
        return
    backend = _allocator.settings().backend
    if backend != "cuda":
        raise BerthError(f"PyTorch needs the cuda back end, but the settings choose {backend}")
    if torch.version.cuda is None:
        raise BerthError(f"PyTorch {torch.__version__} was built without CUDA")
    if torch.cuda.is_initialized():
        raise BerthError("PyTorch already uses the GPU; call berth.torch.install() earlier")

    pluggable = torch.cuda.memory.CUDAPluggableAllocator(str(PATH), "berth_malloc", "berth_free")
    allocator = pluggable.allocator()
    has_pool_hooks = all(hasattr(allocator, setter) for setter in _POOL_HOOKS)
    for setter, function in (_HOOKS | _POOL_HOOKS if has_pool_hooks else _HOOKS).items():
        getattr(allocator, setter)(address_of(function))
    if has_pool_hooks:
        library.berth_assume_graph_pools()
    torch.cuda.memory.change_current_allocator(pluggable)
    vars(torch._C).update(
        _REPLACEMENTS,
        _accelerator_isAllocatorInitialized=torch.cuda.is_initialized,
        _accelerator_emptyCache=torch.cuda.empty_cache,
    )
