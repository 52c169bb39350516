"""A vector's own memory, for NumPy, PyTorch, CuPy and all else that takes DLPack."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _arrays, errors
from ._arrays import Array, DType
from ._info import Info
from ._native import Handout, Link, Reply, make_request, retarget_dlpack

_DL_CPU, _DL_CUDA = 1, 2
_UNSIGNED: dict[int, DType] = {1: np.dtype(np.uint8), 2: np.dtype(np.uint16)}
_Self = TypeVar("_Self")


class Mapped(NamedTuple):
    """A gpuc_mapping. The memory stays mapped while `handout` lives."""

    link: Link
    writeable: bool
    handout: Handout
    info: Info
    address: int
    device: int


class View:
    """Mapped elements. They stay mapped while this, or any array or tensor made from it, lives."""

    def __init__(self, mapped: Mapped, rows: int | None, field: str | None) -> None:
        info = mapped.info
        if rows is not None and not (info.shape and 0 <= rows <= info.capacity):
            raise errors.RangeError(f"{rows} rows do not fit a capacity of {info.capacity}")
        if field is not None and field not in (info.dtype.names or ()):
            raise errors.NotFoundError(f"'{info.name}' has no field {field!r}")

        self._mapped: Mapped | None = mapped
        self._field = field
        self._whole = (info.shape if rows is None else (rows, *info.shape[1:]), info.dtype)
        self.info: Info = info
        """The vector, when it was mapped."""
        self.device: int | None = mapped.device if mapped.device >= 0 else None
        """The card's CUDA ordinal in this process; None on the cpu backend."""
        self.writeable = mapped.writeable

        layout = self._carrier()
        self.pointer: int = mapped.address
        if field is not None:
            self.pointer = layout.__array_interface__["data"][0]
        self.dtype: DType = layout.dtype
        self.shape: tuple[int, ...] = layout.shape
        self.strides: tuple[int, ...] = layout.strides

    def __repr__(self) -> str:
        kind = f"{self.dtype}{list(self.shape)}"
        return f"<gpuclient.{type(self).__name__} of {self.info.name!r}: {kind}>"

    def _held(self) -> Mapped:
        if not self._mapped:
            raise errors.InvalidError("the mapping is closed")
        return self._mapped

    def _carrier(self) -> Array:
        """An array at the mapping's address. If that is on a device, nothing may read it."""
        memory: Any = self._held().handout  # It is a buffer, which NumPy's types cannot say.
        array: Array = np.ndarray(*self._whole, memory)
        return array if self._field is None else array[self._field]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.device is not None:
            raise errors.TypeMismatchError("NumPy cannot use device memory; `get` copies it")
        return np.array(self._carrier(), dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device is None:
            raise AttributeError("the cpu backend maps host memory")
        interface: dict[str, Any] = self._carrier().__array_interface__
        return {**interface, "data": (self.pointer if all(self.shape) else 0, False)}

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DL_CPU, 0) if self.device is None else (_DL_CUDA, self.device)

    def __dlpack__(
        self,
        *,
        stream: object = None,  # Unused: the daemon finishes its work before it answers.
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a mapping is never copied")
        if self.dtype.names:
            raise BufferError("DLPack has no records; take one field with `view(field=...)`")

        # NumPy makes the capsule, because its deleter is in C and so is safe on any thread and at
        # exit. The device and the types of ml_dtypes, which NumPy lacks, are patched in afterwards.
        type_code = _arrays.DLPACK_CODES.get(_arrays.scalar_code(self.dtype))
        carrier = self._carrier()
        if type_code:
            carrier = carrier.view(_UNSIGNED[carrier.itemsize])
        capsule = carrier.__dlpack__(max_version=max_version)
        retarget_dlpack(capsule, *self.__dlpack_device__(), type_code or 0)
        return capsule


class BaseMapping(View):
    """What a mapping of the blocking API and one of `gpuclient.aio` share."""

    def __init__(self, mapped: Mapped) -> None:
        super().__init__(mapped, None, None)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Unmap, as soon as no view, array or tensor needs the memory."""
        self._mapped = None

    def view(self, rows: int | None = None, *, field: str | None = None) -> View:
        """The first rows, up to the capacity, or one field of each record."""
        return View(self._held(), rows, field)


class Mapping(BaseMapping):
    """A mapped vector, at the length that it had then."""

    def commit(self, length: int | None = None, *, if_version: int | None = None) -> Info:
        """Wait for this process's kernels, and announce their writes as a new version."""
        mapped = self._held()
        request = make_request(
            "commit", Reply.info, mapping=mapped.handout, new_length=length, if_version=if_version
        )
        return mapped.link.call(request, None, None)
