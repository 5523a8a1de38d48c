"""Keep compiled kernels on disk between runs."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import config
from numba.core.caching import FunctionCache, IndexDataCacheFile


@cache
def source_digest() -> str:
    """A hash of every kernel's source, and of the one Numba setting that its own key omits."""
    digest = hashlib.sha256(repr(config.BOUNDSCHECK).encode())
    for file in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


class KernelCache(FunctionCache):
    """Numba watches only a kernel's own file, but a kernel inlines code from its neighbours.

    A cache that cannot be read or written costs a compilation, and nothing more.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The digest is in the file names, since Numba writes an index before the code that it
        # points to. On a full disk, a new index could otherwise point to an old release's code.
        self._cache_file = IndexDataCacheFile(
            cache_path=self.cache_path,
            filename_base=f"{self._impl.filename_base}.{source_digest()}",
            source_stamp=source_digest(),
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            try:
                super().save_overload(signature, compiled)
            except (EOFError, pickle.UnpicklingError):  # an index that was cut short
                self.flush()
