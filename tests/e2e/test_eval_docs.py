"""docs/transforms.md says what the daemon does."""

import re

import numpy as np

from harness import FP8, ROOT, DaemonError
from harness.arrays import dtype_to_wire
from language import FUNCTIONS, OPERATIONS

PAGE = (ROOT / "docs/transforms.md").read_text()


def table_rows(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows[2:]]


def shown(item):
    if isinstance(item, list):
        return f"[{', '.join(map(shown, item))}]"
    return f"{item:g}" if isinstance(item, float) else str(item)


def transcript(client, program):
    try:
        values = client.eval_all(program)
    except DaemonError as error:
        return f"{error}\n"
    return "".join(f"{dtype_to_wire(value.dtype)} {shown(value.tolist())}\n" for value in values)


def test_each_example_gives_what_the_page_shows(client):
    client.call("hello", dtypes=list(FP8))
    particle = np.dtype([("pos", "f4", (2,)), ("fit", "f8")], align=True)
    client.put("p", np.array([([0, 1], 1), ([2, 3], 3), ([4, 5], 1)], particle))
    examples = re.findall(r"^>>> (.*)\n((?:(?!>>>|```).*\n)*)", PAGE, re.M)
    assert len(examples) == PAGE.count("\n>>> ") > 10
    for program, expected in examples:
        assert transcript(client, program) == expected, program


def test_the_page_lists_each_operation_with_its_error():
    listed = {
        name: (n_args, int(ulps))
        for ulps, *cells in table_rows("Elementwise functions")
        for n_args, cell in enumerate(cells, 1)
        for name in re.findall(r"`(\w+)`", cell)
    }
    assert listed == OPERATIONS
    assert "arctan2" in listed


def test_the_page_lists_each_function_with_its_signature():
    listed = {}
    for cell, *_ in table_rows("Other functions"):
        signature = None
        for name, own in reversed(re.findall(r"`([\w.]+)(?:\((.*?)\))?`", cell)):
            listed[name] = signature = own or signature
    assert listed == {name: rest for (form, name), rest in FUNCTIONS.items() if form == "CALL"}


def test_the_page_lists_the_methods_and_the_attributes():
    def listed(start):
        return set(re.findall(r"`\.?(\w+)`", re.search(rf"{start}(.*?)\n\n", PAGE, re.S)[1]))

    methods = {name for form, name in FUNCTIONS if form == "METHOD"}
    of_generators = {name for name in methods if ("CALL", f"random.{name}") in FUNCTIONS}
    assert listed("These are methods too") == methods - of_generators
    assert listed("The attributes are") == {name for form, name in FUNCTIONS if form == "ATTRIBUTE"}
    for name in of_generators:
        assert FUNCTIONS["METHOD", name] == f"rng, {FUNCTIONS['CALL', f'random.{name}']}"
