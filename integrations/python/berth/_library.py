"""libberth.so, with the types of its functions."""

import ctypes
import itertools
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

PATH = Path(__file__).with_name("libberth.so")


class BerthError(RuntimeError):
    """A call into the library failed."""


class OutOfMemoryError(BerthError):
    """The device, or the limit, has no room for the request."""


class ArgumentError(BerthError, ValueError):
    """A setting, device, pointer or path is not valid."""


_ERRORS: dict[int, type[BerthError]] = {1: OutOfMemoryError, 2: ArgumentError, 3: ArgumentError}

library = ctypes.CDLL(str(PATH))
library.berth_last_error.restype = c_char_p
library.berth_set_label.argtypes = [c_char_p]
library.berth_set_label.restype = None
library.berth_statistic_name.argtypes = [c_size_t]
library.berth_statistic_name.restype = c_char_p

STATISTICS: list[str] = [
    name.decode()
    for name in itertools.takewhile(bool, map(library.berth_statistic_name, itertools.count()))
]


def _raise_on_failure(status: int, *_: object) -> None:
    if status:
        message = library.berth_last_error().decode(errors="replace")
        raise _ERRORS.get(status, BerthError)(message)


def _declare(name: str, *parameters: type) -> None:
    function = getattr(library, name)
    function.argtypes = parameters
    function.errcheck = _raise_on_failure


_declare("berth_configure", c_char_p)
_declare("berth_describe", POINTER(c_char_p), POINTER(c_char_p))
_declare("berth_allocate", POINTER(c_void_p), c_size_t, c_int, c_void_p)
_declare("berth_deallocate", c_void_p, c_int, c_void_p)
_declare("berth_use_on_stream", c_void_p, c_void_p)
_declare("berth_trim", c_int, POINTER(c_uint64))
_declare("berth_set_limit", c_int, c_uint64)
_declare("berth_assume_graph_pools")
_declare("berth_mark", c_int, c_int)
_declare("berth_statistics", c_int, POINTER(c_uint64), c_size_t)
_declare("berth_reset_peak_statistics", c_int)
_declare("berth_reset_accumulated_statistics", c_int)
_declare("berth_write_snapshot", c_char_p)
_declare("berth_record_history", c_int, c_size_t)
_declare("berth_stop_history", c_int)
_declare("berth_record_trace", c_int, c_char_p)
_declare("berth_stop_trace", c_int)


def address_of(name: str) -> int:
    """Returns the address of one of the library's functions."""
    return ctypes.cast(getattr(library, name), c_void_p).value or 0
