"""The interface of a model that is fitted in closed form, without the training loop. It imports no torch."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from pipeline.models.base.options import ModelOptions

if TYPE_CHECKING:
    import polars as pl

    from pipeline.io.tensors import Tensors
    from pipeline.models.base.record import ModelRecord, WeightsLoader
    from pipeline.store.snapshot import Snapshot

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


class TaskMapper(Protocol):
    """Runs a picklable function on each item as a task, and yields the results in any order."""

    def __call__(
        self, function: Callable[[ItemT], ResultT], items: Sequence[ItemT], estimated_seconds: float, /
    ) -> Iterator[ResultT]: ...


@dataclass(frozen=True)
class FitContext:
    """The data of a run. `train` and `val` have `id`, `ink`, `row`, `n_strokes` and the target, and may be empty."""

    snapshot: "Snapshot"
    record: "ModelRecord"
    load_weights: "WeightsLoader"
    train: "pl.DataFrame"
    val: "pl.DataFrame"
    variant_rows: "Sequence[pl.Series]"  # the `row` of each drawing of `train`, then that of each of its variants
    map_tasks: TaskMapper


class FitResult(NamedTuple):
    """The content of model.safetensors, and the record with the fitted `details`, temperature and novelty."""

    state: "Tensors"
    record: "ModelRecord"


class ClosedFormOptions(ModelOptions):
    """The options of a model that `fit` creates."""

    def read_classes(self) -> list[str] | None:
        """Return the classes that the options name, which need no training drawing, or None."""
        return None

    @abstractmethod
    def fit(self, context: FitContext) -> FitResult:
        """Fit the model to the drawings of `context`."""
