"""The compiled module, whose source is in client/python/native."""

from collections.abc import Callable
from types import GenericAlias
from typing import Any, Generic, TypeVar, final

from ._arrays import Array, DType, Shape
from ._info import Info
from .errors import Error

_T = TypeVar("_T")
_Progress = Callable[[int, int], object]

VERSION: str
LIBRARY_PATH: str
IN_FLIGHT: int

@final
class Handout:
    """Owns a pinned buffer or a mapping."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Reply:
    """A gpuc_result. Those of its methods that take no argument serve as a request's `decode`."""

    def nothing(self) -> None: ...
    def info(self) -> Info: ...
    def page(self) -> tuple[list[Info], bool]:
        """The vectors, and whether more follow."""
    def count(self) -> int: ...
    def version(self) -> int: ...
    def json(self) -> bytes: ...
    def versions(self) -> dict[str, int]: ...
    def array(self) -> Array:
        """The one value of a request that has `fetch`."""
    def unpack(self) -> Any:
        """All the values of such a request, as `eval` gives them."""
    def count_values(self) -> int: ...
    def describe_value(self, index: int, /) -> tuple[Shape, DType, int]:
        """The last is its size in bytes."""
    def copy_value(self, index: int, /) -> Array | None:
        """None unless its elements came with the reply."""
    def options(self) -> tuple[float | None, _Progress | None]:
        """The request's `timeout` and `progress`."""
    def parts(self) -> list[Reply]:
        """Of a batch: one for each request that ran."""
    def error(self) -> Error | None:
        """Only a batch and its parts are decoded if they have one."""
    def failed_index(self) -> int | None: ...

@final
class Request(Generic[_T]):
    """A request that gives a T. The functions of `gpuclient.request` make them."""

    def __class_getitem__(cls, item: Any, /) -> GenericAlias: ...
    @property
    def _decode(self) -> Callable[[Reply], _T]: ...
    @property
    def _waits(self) -> bool: ...
    @property
    def _writes(self) -> bool:
        """Whether its method always changes the store."""
    @property
    def _may_write(self) -> bool:
        """Whether that, its program or one of its parts could."""

@final
class Future(Generic[_T]):
    """A request that has been submitted."""

    def __class_getitem__(cls, item: Any, /) -> GenericAlias: ...
    def done(self) -> bool:
        """Whether it has been answered. `Connection.poll` takes in new answers."""
    def result(self) -> _T:
        """Wait, and give what the request gives, or raise its error."""

@final
class Link:
    """A gpuc_conn. It closes when nothing that needs its socket is left."""

    @property
    def _pending(self) -> int:
        """How many requests are unanswered."""
    def connect(self) -> str:
        """Connect unless that has been done, and give the socket's path."""
    def call(
        self, request: Request[_T], timeout: float | None, progress: _Progress | None, /
    ) -> _T: ...
    def submit(
        self, request: Request[_T], timeout: float | None, progress: _Progress | None, /
    ) -> Future[_T]: ...
    def poll(self, timeout: float, /) -> int: ...
    def fileno(self) -> int: ...
    def cancel(self) -> None: ...
    def withdraw(self, future: Future[Any], /) -> None:
        """Ask that one request end early. It does not wait."""
    def close(self) -> None: ...
    def store(self) -> bytes:
        """As gpuc_store."""
    def set_store(self, store: bytes, /) -> None: ...
    def hold(self, function: Callable[[], _T], timeout: float | None, /) -> _T:
        """Call the function, and keep other threads out meanwhile."""
    def pending_writes(self) -> list[Future[Any]]:
        """Those that were submitted, are unanswered, and could change the store."""
    def is_waiting(self) -> bool:
        """Whether the oldest unanswered request is a wait."""
    def pin(self, size_bytes: int, /) -> Handout: ...
    def map(self, name: str, write: bool, /) -> tuple[Handout, Info, int, int]:
        """The last two are the address and the device."""
    def map_prefix(
        self, prefix: str, write: bool, /
    ) -> dict[str, tuple[Handout, Info, int, int]]: ...
    def file(self, function: str, /, **fields: object) -> None:
        """Call gpuc_file_FUNCTION. The keywords are those of the table in files.c."""

def make_request(method: str, decode: Callable[[Reply], _T], /, **fields: object) -> Request[_T]:
    """The method is named as on the wire. The keywords are those of the table in request.c."""

def check_request(request: Request[_T], /) -> Request[_T]:
    """Give it back, or raise the error that says what it should have been."""

def make_link(**options: object) -> Link:
    """The keywords are those of the table in link.c."""

def link_of(reply: Reply, /) -> Link: ...
def retarget_dlpack(capsule: object, device_type: int, device_id: int, type_code: int, /) -> None:
    """A `type_code` of 0 leaves the type as it is."""
