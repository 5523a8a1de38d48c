"""Keep `transform` working in a process that was forked, as a web server's workers are.

A fork copies no threads. Polars then waits for ever for its pool, and GNU OpenMP, on which Numba
and PyTorch run on Linux, hangs or aborts. Neither can be restarted. So where the parent had
started one of them, the child hands each call to a fresh process of its own.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from sklearn import config_context, get_config

from seqpress.errors import SeqpressError
from seqpress.estimators import pipelines

Method = TypeVar("Method", bound=Callable[..., Any])

POLARS_THREADS = ("polars", "async-executor")


def _has_thread_pools() -> bool:
    if "torch" in sys.modules:
        return True
    with suppress(ValueError):  # unless a parallel kernel has run
        numba.threading_layer()
        return True
    names = []
    for file in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            names.append(file.read_text())
    return not names or any(name.startswith(POLARS_THREADS) for name in names)


class Helper:
    """A process that runs `serve`. It ends when its input closes, as it does when we end."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        self._embedder: Any = None  # of the model whose fitted state the process holds

    def call(self, model: Any, method: str, arguments: Any, options: Any) -> tuple[bool, Any]:
        """Whether the call succeeded, and its result or its error."""
        assert self._process.stdin
        assert self._process.stdout
        embedder = getattr(model, "embedder_", None)
        is_new = embedder is None or embedder is not self._embedder
        state = {name: x for name, x in vars(model).items() if is_new or not name.endswith("_")}
        context = (get_config(), pipelines.feeds_scikit_learn(model))
        request = (type(model) if is_new else None, state, context, method, arguments, options)
        self._process.stdin.write(pickle.dumps(request))
        self._process.stdin.flush()
        self._embedder = embedder
        return pickle.load(self._process.stdout)

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()


def serve() -> None:
    replies = sys.stdout.buffer
    sys.stdout = sys.stderr
    model: Any = None
    with suppress(EOFError, KeyboardInterrupt, BrokenPipeError):
        while True:
            kind, state, (config, feeds), method, arguments, options = pickle.load(sys.stdin.buffer)
            model = kind.__new__(kind) if kind else model
            vars(model).update(state)
            pipelines.stated_caller.set(feeds)
            try:
                with config_context(**config):
                    reply = (True, getattr(model, method)(*arguments, **options))
            except Exception as error:
                reply = (False, error)
            replies.write(pickle.dumps(reply))
            replies.flush()


class _State:
    def __init__(self) -> None:
        self.had_pools = False  # at the last fork
        self.is_stranded = False
        self.helper: Helper | None = None
        self.lock = threading.Lock()

    def before_fork(self) -> None:
        self.had_pools = self.is_stranded or _has_thread_pools()

    def in_child(self) -> None:
        self.is_stranded = self.had_pools
        self.helper = None  # that one answers the parent
        self.lock = threading.Lock()

    def call(self, *request: Any) -> Any:
        with self.lock:
            self.helper = self.helper or Helper()
            try:
                succeeded, result = self.helper.call(*request)
            except BaseException as error:  # its next reply would belong to this call
                self.helper.stop()
                self.helper = None
                if isinstance(error, EOFError | BrokenPipeError):
                    raise SeqpressError("The process that makes the vectors has ended.") from error
                raise
        if not succeeded:
            raise result
        return result


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_state.before_fork, after_in_child=_state.in_child)


def works_after_fork(method: Method) -> Method:
    @wraps(method)
    def call(model: Any, *arguments: Any, **options: Any) -> Any:
        if _state.is_stranded:
            return _state.call(model, method.__name__, arguments, options)
        return method(model, *arguments, **options)

    return cast(Method, call)
