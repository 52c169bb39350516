"""A program that is to run once a shard: its text, and the check that this gives the right answer.

Only the daemon parses the language. This file finds where the statements end, so that it can put
the last one inside a reduction, and which words are identifiers.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays import Array, DType
from .._connection import Connection
from ..errors import InvalidError, RangeError, TypeMismatchError
from ._layout import check_dtype

VALUE = "_sharded_value"

_TOKEN = re.compile(
    r"""(?P<blank> \#[^\n]* | \\\r?\n | [^\S\n]+ )
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \w+ | [=!<>]= | . | \n""",
    re.VERBOSE,
)
SAMPLE_ROWS = 8
_PART = slice(2, 5)


class _Token(NamedTuple):
    text: str
    start: int
    depth: int  # Of the brackets around it.


def _statements(text: str) -> Iterator[list[_Token]]:
    tokens: list[_Token] = []
    depth = 0
    for found in _TOKEN.finditer(text):
        depth += (found[0] in ("(", "[")) - (found[0] in (")", "]"))
        if found[0] in (";", "\n") and depth <= 0:
            yield tokens
            tokens = []
        elif not found["blank"] and found[0] != "\n":
            tokens.append(_Token(found[0], found.start(), depth))
    yield tokens


def _targets(statement: list[_Token]) -> list[str]:
    """The names that a statement assigns or writes to."""
    outer = [token.text for token in statement if not token.depth]
    before = outer[: outer.index("=")] if "=" in outer else []
    return [text for text in before if text.isidentifier()]


def _identifiers(statement: list[_Token]) -> Iterator[str]:
    """It leaves out temporaries, attributes, functions and their keywords."""
    texts = ["", *(token.text for token in statement), ""]
    for before, text, after in zip(texts, texts[1:], texts[2:], strict=False):
        if re.fullmatch(r"[A-Za-z]\w*", text) and before != "." and after not in ("(", "="):
            yield text


class Program:
    """Assignments to temporaries, and then one expression."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InvalidError(f"the first argument is a program, and not {text!r}")
        statements = [statement for statement in _statements(text) if statement]
        targets = [_targets(statement) for statement in statements]
        if (
            not statements
            or targets.pop()
            or not all(names and all(name[0] == "_" for name in names) for names in targets)
        ):
            raise InvalidError(
                "a program over shards is one expression, after any assignments to temporaries, "
                "whose names start with _"
            )
        first, last = statements[-1][0], statements[-1][-1]
        expression = text[first.start : last.start + len(last.text)]
        self.text = text
        self.identifiers = {name for statement in statements for name in _identifiers(statement)}
        self._start = f"{text[: first.start]}{VALUE} = {expression}\n"

    def followed_by(self, statements: str) -> str:
        """The program with its value in VALUE, and then these."""
        return self._start + statements


class Form(NamedTuple):
    """The type of a program's value."""

    dtype: DType
    axis: int  # The one that has a place for each row.
    own_vectors: set[str]  # Those of the daemons that it uses. They may change at any time.

    def check_rows(self, n_values: int, n_rows: int) -> None:
        if n_values != n_rows:
            raise InvalidError(
                f"the program must give a result for each row, and gives {n_values} for {n_rows}; "
                "in place of a mask, use where"
            )


def _is_close(one: Array, other: Array) -> bool:
    """A product of fewer rows may take another kernel, and so round otherwise."""
    if one.tobytes() == other.tobytes():
        return True
    if one.dtype.kind in "biu" or one.dtype.names:
        return False
    tolerance = {1: 0.25, 2: 0.03}.get(one.itemsize, 0.001)
    one, other = one.astype(np.float64), other.astype(np.float64)
    largest = np.abs(one[np.isfinite(one)]).max(initial=0)
    return np.allclose(one, other, rtol=0, atol=tolerance * largest, equal_nan=True)


def try_on_sample(
    gpu: Connection,
    program: str,
    bindings: dict[str, object],
    samples: dict[str, Array],
    other_names: set[str],
) -> Form:
    """On a worker. Run it on SAMPLE_ROWS rows of each sharded vector, and then on a part of those.

    A row's result must be the same in both. If it is not, as for `x - mean(x)`, each shard would
    give an answer of its own, and none the vector's.
    """

    def value_of(rows: slice) -> Array:
        bound = bindings | {name: sample[rows] for name, sample in samples.items()}
        try:
            values = gpu.run(program, bound, query=True).values
        except (RangeError, TypeMismatchError) as error:
            raise type(error)(f"on a few of the rows: {error}") from None
        if len(values) != 1:
            raise InvalidError(f"a program over shards gives one value, and not {len(values)}")
        return values[0].numpy()

    whole, part = value_of(slice(None)), value_of(_PART)
    lengths = zip(whole.shape, part.shape, strict=False)
    changes = {axis: pair for axis, pair in enumerate(lengths) if pair[0] != pair[1]}
    if list(changes.values()) != [(SAMPLE_ROWS, _PART.stop - _PART.start)]:
        raise InvalidError(
            f"the program must give a result for each row, and for {SAMPLE_ROWS} rows gives the "
            f"shape {whole.shape}; to reduce over the rows, use a method such as sum"
        )

    (axis,) = changes
    whole, part = np.moveaxis(whole, axis, 0), np.moveaxis(part, axis, 0)
    is_random = value_of(slice(None)).tobytes() != np.moveaxis(whole, 0, axis).tobytes()
    if not is_random and not _is_close(whole[_PART], part):
        raise InvalidError(
            "a row's result depends on other rows or on its place, so shards would give a wrong "
            "answer; work out such a part first, as with the method mean, and bind it"
        )
    return Form(check_dtype(whole.dtype), axis, {name for name in other_names if name in gpu})
