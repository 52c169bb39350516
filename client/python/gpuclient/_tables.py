"""pandas' and Arrow's tables as records, and back. Neither package is imported."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._arrays import Array, native, scalar_code
from .errors import TypeMismatchError


def _refuse(name: object, why: str) -> TypeMismatchError:
    return TypeMismatchError(f"column {name!r} {why}; convert it, or leave it out")


def _pandas_columns(frame: Any) -> Iterator[tuple[object, Array]]:
    index = frame.index
    if index.names != [None] or not np.array_equal(index, np.arange(len(index))):
        raise TypeMismatchError(
            "records have no index; call reset_index(), or reset_index(drop=True) to lose it"
        )
    for name, column in frame.items():
        dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
        if not isinstance(dtype, np.dtype):
            raise _refuse(name, f"is {column.dtype}, which a vector cannot hold")
        if dtype != column.dtype and column.isna().any():
            raise _refuse(name, "has missing values")
        yield name, column.to_numpy(dtype)


def _arrow_columns(table: Any) -> Iterator[tuple[object, Array]]:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count:
            raise _refuse(name, "has missing values")
        if str(column.type).startswith("dictionary"):
            raise _refuse(name, "has categories, which a vector cannot hold")
        yield name, column.to_numpy(zero_copy_only=False)


def to_records(table: Any) -> Array:
    """A DataFrame or an Arrow table as a structured array, with each column's name and type."""
    if not hasattr(table, "columns"):
        raise TypeMismatchError(
            f"expected a DataFrame or an Arrow table, not {type(table).__name__}"
        )

    columns: dict[str, Array] = {}
    read = _arrow_columns if hasattr(table, "column_names") else _pandas_columns
    for name, column in read(table):
        if not isinstance(name, str) or not name or name in columns:
            raise TypeMismatchError(
                f"each column needs a string of its own as a name, not {name!r}"
            )
        try:
            scalar_code(column.dtype)
        except TypeMismatchError:
            raise _refuse(name, f"is {column.dtype}, which a vector cannot hold") from None
        columns[name] = column

    fields = [(name, native(column.dtype)) for name, column in columns.items()]
    records = np.zeros(len(table), np.dtype(fields, align=True))
    for name, column in columns.items():
        records[name] = column
    return records


def to_columns(records: Array) -> dict[str, Array]:
    """A copy of each field, as `pandas.DataFrame` and `pyarrow.table` take them."""
    if records.dtype.names is None:
        raise TypeMismatchError(f"expected records, not {records.dtype}")
    return {name: records[name].copy() for name in records.dtype.names}
