"""What changes when scikit-learn, and not the user, receives the result of `transform`.

The user joins a result on its id. scikit-learn would hand the id to the next step as a feature,
and pair the rows with labels by their position. It passes no argument that says it is the caller.
"""

import inspect
from contextvars import ContextVar
from typing import Any

from seqpress.errors import SeqpressError

PASS_THROUGH = ("seqpress.", "sklearn.base", "sklearn.utils.")  # our methods, and decorators
COMPOSERS = ("sklearn.", "imblearn.")

# The answer, where the call was made in another process.
stated_caller: ContextVar[bool | None] = ContextVar("stated_caller", default=None)


def feeds_scikit_learn(estimator: Any) -> bool:
    """Whether the running method's result goes to a pipeline's next step, or into a union."""
    if (stated := stated_caller.get()) is not None:
        return stated
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(PASS_THROUGH):
            continue
        if not module.startswith(COMPOSERS):
            return False
        pipeline = frame.f_locals.get("self")
        steps = getattr(pipeline, "steps", None)
        if not steps or steps[-1][1] is not estimator:
            return True
        estimator = pipeline  # whose own result this is
    return False


def refuse_keyed_step(estimator: Any) -> None:
    if feeds_scikit_learn(estimator):
        raise SeqpressError(
            "With id= or window=, the result has one row per entity, sorted by id, and not one per "
            "row of X. A scikit-learn Pipeline would pair those with the wrong labels, and take "
            "the id as a feature.\nUse EntityFeaturizer(model, tables) as the step, with the ids "
            "as X. Or call fit_transform first, and join the labels on the id."
        )
