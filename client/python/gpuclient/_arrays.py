"""NumPy's types and arrays as the library has them.

The compiled module deals with the commonest arrays itself, and calls these functions for the rest.
"""

import contextlib
import functools
import operator
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .errors import InvalidError, LimitError, RangeError, TypeMismatchError

Array = NDArray[Any]
DType = np.dtype[Any]
ShapeLike = int | Sequence[int]
Shape = tuple[int, ...]
Field = tuple[str, int, int, Shape]  # A name, an offset in bytes, a gpuc_dtype and a shape.

_MAX_DIMS = 8
_TABLE_PACKAGES = ("pandas", "pyarrow")

# By gpuc_dtype: NumPy's types, and those of ml_dtypes with their codes in DLPack.
_SCALARS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8"]
_ML_DTYPES = {11: "bfloat16", 15: "float8_e4m3fn", 16: "float8_e5m2"}
DLPACK_CODES = {11: 4, 15: 10, 16: 12}
_CODES = {np.dtype(name): code for code, name in enumerate(_SCALARS, 1)}
_CODES_BY_NAME = {name: code for code, name in _ML_DTYPES.items()}


@functools.cache
def scalar_dtype(code: int) -> DType:
    """Without ml_dtypes, its types are plain bytes. Metadata then tells those of one byte apart."""
    if code in _ML_DTYPES:
        with contextlib.suppress(ImportError):
            import ml_dtypes

            dtype: DType = np.dtype(getattr(ml_dtypes, _ML_DTYPES[code]))
            return dtype
    if code <= len(_SCALARS):
        return np.dtype(_SCALARS[code - 1])
    return np.dtype("V1", metadata={"ml_dtypes": _ML_DTYPES[code]})


def scalar_code(dtype: DType) -> int:
    name = dtype.metadata.get("ml_dtypes") if dtype.metadata else None
    # This finds the types of ml_dtypes too, and `dtype.name` would take microseconds.
    code = _CODES_BY_NAME.get(name or dtype.type.__name__) or _CODES.get(native(dtype))
    if code is None:
        raise TypeMismatchError(
            f"a vector cannot hold {dtype}; there are bool, integers, float16, bfloat16, float32, "
            "float64, float8_e4m3fn, float8_e5m2, and structured types of those"
        )
    return code


def native(dtype: DTypeLike) -> DType:
    dtype = np.dtype(dtype)
    # `isnative` does not look into a field that has a shape.
    return dtype if dtype.isnative and not dtype.names else dtype.newbyteorder("=")


def as_shape(shape: ShapeLike) -> Shape:
    given = shape if isinstance(shape, Sequence | np.ndarray) else [shape]
    if len(given) > _MAX_DIMS:
        raise LimitError(f"a shape has at most {_MAX_DIMS} dimensions, not {len(given)}")
    lengths = tuple(map(operator.index, given))
    for length in lengths:
        if not 0 <= length < 2**64 - 1:
            raise RangeError(f"a length is out of range: {length}")
    return lengths


def layout(dtype: DType) -> int | tuple[int, tuple[Field, ...]]:
    """The gpuc_dtype of a scalar type, or the size and the fields of a record."""
    if dtype.names is None or dtype.fields is None:
        return scalar_code(dtype)
    fields = []
    for name in dtype.names:
        inner, offset = dtype.fields[name][:2]
        fields.append((name, offset, scalar_code(inner.base), as_shape(inner.shape)))
    return dtype.itemsize, tuple(fields)


def record_dtype(item_bytes: int, fields: tuple[Field, ...]) -> DType:
    description: Any = {
        "names": [name for name, _, _, _ in fields],
        "formats": [(scalar_dtype(code), shape) for _, _, code, shape in fields],
        "offsets": [offset for _, offset, _, _ in fields],
        "itemsize": item_bytes,
    }
    dtype: DType = np.dtype(description)
    return dtype


def _from_tensor(torch: Any, tensor: Any) -> Any:
    """PyTorch gives NumPy neither the types of ml_dtypes nor a tensor that has a gradient."""
    tensor = tensor.detach()
    code = _CODES_BY_NAME.get(str(tensor.dtype).removeprefix("torch."))
    if code is None:
        return tensor
    dtype = scalar_dtype(code)
    return tensor.view(getattr(torch, f"int{8 * dtype.itemsize}")).numpy().view(dtype)


def warn(message: str) -> None:
    """It blames the first caller outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def _from_table(table: Any) -> Array:
    """One of pandas' or Arrow's tables or columns, with a warning of what NumPy loses of it."""
    if hasattr(table, "columns"):
        warn(
            "a table goes up as a matrix of one type, without its names, and large integers may be "
            "rounded; gpuclient.to_records(table) keeps both, and table.to_numpy() asks for this"
        )
        return np.asarray(table)
    array = np.asarray(table)
    kind = str(getattr(table, "dtype", None) or getattr(table, "type", "")).lower()
    if kind.startswith(("int", "uint")) and array.dtype.kind == "f":
        warn(
            "integers with missing values go up as floats, and large ones may be rounded; "
            "fill or drop those values, or convert the column first"
        )
    return array


def as_source(array: ArrayLike) -> Array:
    """The array itself if it is in C order and this machine's byte order, else such a copy."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        array = _from_tensor(torch, array)
    elif type(array).__module__.partition(".")[0] in _TABLE_PACKAGES:
        array = _from_table(array)
    # The mask of records has their fields, so it is looked at as bytes.
    elif hasattr(array, "mask") and np.ascontiguousarray(np.ma.getmask(array)).view("u1").any():
        raise TypeMismatchError("a vector has no mask; fill the masked elements first")
    array = np.asarray(array)
    return np.asarray(array, native(array.dtype), order="C")


def _is_plain(array: Array) -> bool:
    return array.flags.c_contiguous and array.dtype == native(array.dtype)


def _hides_fields(array: Array) -> bool:
    """Whether it is a view such as `a[["x", "z"]]`, whose gaps are the other fields."""
    names = array.base.dtype.names if isinstance(array.base, np.ndarray) else None
    return bool(names and array.dtype.names and len(array.dtype.names) < len(names))


def _check_sink(out: Array) -> None:
    if not isinstance(out, np.ndarray) or not out.flags.writeable or out.dtype.hasobject:
        raise InvalidError("`out` must be a writeable NumPy array of numbers")


def check_raw_sink(out: Array) -> None:
    _check_sink(out)
    if not _is_plain(out):
        raise InvalidError("`out` must be in C order and in this machine's byte order")


def sink_for(out: Array, value: tuple[Shape, DType]) -> Array:
    """Where a value that is bound for `out` is read to: `out` itself if it is plain."""
    shape, dtype = value
    _check_sink(out)
    if (out.shape, native(out.dtype)) != value:
        raise TypeMismatchError(
            f"the value is {dtype}{list(shape)}, but `out` is {out.dtype}{list(out.shape)}"
        )
    return out if _is_plain(out) and not _hides_fields(out) else np.empty(shape, dtype)


def deliver(sink: Array, out: Array) -> Array:
    """Finish what `sink_for` began."""
    if sink is not out:
        out[...] = sink
    return out
