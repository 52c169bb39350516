"""The methods that are one request each, for both the blocking and the awaited API.

Each takes the parameters of its function in request.py, and passes the request to `call`.
"""

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

from . import request
from ._native import Request

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Blocking:
    """Marks a class whose `call` gives the result."""


class Awaited:
    """Marks a class whose `call` is a coroutine function."""


class Method(Protocol[P, T_co]):
    """What `method` gives, as a type checker should see it."""

    @overload
    def __get__(self, instance: Blocking, owner: object) -> Callable[P, T_co]: ...
    @overload
    def __get__(
        self, instance: Awaited, owner: object
    ) -> Callable[P, Coroutine[Any, Any, T_co]]: ...
    @overload
    def __get__(self, instance: None, owner: object) -> Callable[..., Any]: ...


def method(make: Callable[P, Request[T]]) -> Method[P, T]:
    def run(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> Any:
        return self.call(make(*arguments, **keywords))

    # So that help() shows the parameters.
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    signature = inspect.Signature([first, *inspect.signature(make).parameters.values()])
    vars(functools.update_wrapper(run, make))["__signature__"] = signature
    return cast(Method[P, T], run)


class Methods:
    create = method(request.create)
    put = method(request.put)
    append = method(request.append)
    write = method(request.write)
    reserve = method(request.reserve)
    resize = method(request.resize)
    rm = method(request.rm)
    mv = method(request.mv)
    chmod = method(request.chmod)
    chgrp = method(request.chgrp)
    set = method(request.set)
    evict = method(request.evict)
    prefetch = method(request.prefetch)
    stat = method(request.stat)
    get = method(request.get)
    read = method(request.read)
    eval = method(request.eval)
    query = method(request.query)
    batch = method(request.batch)
    sync = method(request.sync)
    stats = method(request.stats)
    hello = method(request.hello)
    ps = method(request.ps)
    cancel_request = method(request.cancel_request)
