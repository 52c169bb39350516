"""Seeded random programs agree with NumPy.

GPUSTAGE_TEST_PROGRAMS   how many of each kind (400 on cpu, and 100 on cuda, which compiles each)
GPUSTAGE_TEST_SEED       the seed of the first (0); the others count up from it
"""

import os
import re
from pathlib import Path

import pytest

from harness import BACKEND, refused
from language import FUNCTIONS, assert_equal, assert_within
from random_functions import ROWS, FunctionProgram
from random_programs import Program
from random_writes import WritingProgram

COUNT = int(os.environ.get("GPUSTAGE_TEST_PROGRAMS", 400 if BACKEND == "cpu" else 100))
FIRST = int(os.environ.get("GPUSTAGE_TEST_SEED", 0))
SEEDS = range(FIRST, FIRST + COUNT)
GROUP = 20


def check(client, program):
    run = client.query_all if program.is_query else client.eval_all
    for name, array in program.vectors.items():
        client.put(name, array)
    if program.refused:
        with refused({"TYPE", "RANGE"}):
            run(program.text, **program.bindings)
        for name, array in program.vectors.items():
            assert_equal(client.get(name), array)
        return

    values = run(program.text, **program.bindings)
    for value, term in zip(values, program.results, strict=True):
        if term.bounds:
            assert_within(value, term.value, *term.bounds)
        else:
            assert_equal(value, term.value)
    for name, array in program.written.items():
        assert_equal(client.get(name), array)


@pytest.mark.parametrize("first", SEEDS[::GROUP])
@pytest.mark.parametrize("kind", [Program, WritingProgram, FunctionProgram])
def test_random_programs_agree_with_numpy(client, kind, first):
    failures = []
    for seed in range(first, min(first + GROUP, SEEDS.stop)):
        program = kind(seed)
        try:
            check(client, program)
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"seed {seed}: {program.text}\n{program.operands_text()}\n{error}")
    assert not failures, "\n\n".join(failures)


def test_every_function_is_among_the_random_programs():
    """Random numbers have test_eval_generators.py instead, since NumPy's streams differ."""
    basic = Path(__file__).with_name("random_programs.py").read_text()
    used = set(re.findall(r"[\w.]+", " ".join(ROWS) + basic))
    used |= {name.split(".")[-1] for name in used}
    missing = {
        name
        for (_, name), signature in FUNCTIONS.items()
        if name not in used and not name.startswith("random.") and not signature.startswith("rng")
    }
    assert not missing
