"""Seeded random programs of several writes, with reads and assignments between them.

Python runs each statement as it is made. Every value is copied on its way in and out, since the
language's names never share memory.
"""

import numpy as np

from harness import SCALARS
from language import NAMESPACE, is_float
from random_programs import BF16, ERRORS, EXACT, Program, Term, Unfit, need

SIGNS = ("+", "+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "@")


class WritingProgram(Program):
    def build(self):
        self.is_query = self.chance(0.2)
        self.shape = self.shape or [6]
        self.variables = [self.operand().text for _ in range(self.choose(1, 2, 3))]
        self.variables = [name for name in self.variables if name in self.vectors or self.is_query]
        kinds = [WritingProgram.assign, WritingProgram.give] + [WritingProgram.store] * 3
        kinds += [WritingProgram.update] * 2
        for _ in range(self.random.randint(1, 7) * bool(self.variables)):
            self.attempt(kinds)
        for name in self.variables:
            if not name.startswith("_") and not self.is_query:
                self.written[name] = self.names[name]
            if name not in self.written or self.chance(0.2):
                self.results.append(Term(name, self.names[name]))
                self.statements.append(name)
        if self.is_query:
            self.written = dict(self.vectors)

    def expression(self):
        """Something of the variables as they are by now, and most often still lazy."""
        names = self.random.sample(self.variables, len(self.variables))
        self.terms = [Term(name, self.names[name]) for name in names]
        for _ in range(self.choose(0, 1, 1, 2)):
            if term := self.attempt(EXACT):
                self.terms.append(term)
        return self.terms[-1]

    def assign(self):
        value = self.expression()
        need(isinstance(value.value, np.ndarray) and value.array.ndim)
        name = self.choose(f"_t{len(self.names)}", f"y{len(self.names)}", *self.variables[:1])
        self.statements.append(f"{name} = {value}")
        self.names[name] = value.array.copy()
        self.variables += [name] * (name not in self.variables)
        return True

    def give(self):
        self.results.append(self.expression())
        self.statements.append(self.results[-1].text)
        return True

    def target(self):
        """A variable's name, and a part of it: views, and then perhaps a gather or a mask."""
        name = self.choose(*self.variables)
        self.terms = [Term(name, self.names[name])]
        makers = [self.choose(Program.view, Program.field)] * self.chance(0.3)
        if self.chance(0.15):
            self.terms = [self.term(f"{name}.T")]
        for maker in [*makers, self.choose(Program.gather, Program.mask, Program.view)]:
            need(isinstance(self.terms[0].value, np.ndarray))
            self.terms = [maker(self)]
        return name, self.terms[0]

    def value_for(self, target):
        shape, dtype = target.array.shape, target.array.dtype
        kind = self.choose("number", "fresh", "fresh", "itself", "other")
        if kind == "number":
            return self.choose(Term("3", 3), Term("(1 < 2)", True), Term("2.5", 2.5))
        if kind == "fresh":
            shape = [1 if self.chance(0.1) else length for length in shape]
            dtype = self.choose(dtype, dtype, *SCALARS.values()) if self.chance(0.3) else dtype
            return self.operand(shape[self.choose(0, 0, 0, 1) :], dtype)
        return self.term(f"{target}[::-1]") if kind == "itself" else self.expression()

    def run(self, name, target, sign, value):
        """Now and then, what NumPy refuses stays in the program."""
        names = {**NAMESPACE, **self.names, name: self.names[name].copy()}
        names["value"] = value.array.copy() if hasattr(value.value, "dtype") else value.value
        try:
            exec(f"{target} {sign}= value", names)
        except ERRORS:
            if not self.chance(0.1):
                raise Unfit from None
            self.refused = True
        self.statements.append(f"{target} {sign}= {value}")
        self.names[name] = names[name]
        return True

    def store(self):
        name, target = self.target()
        value = self.value_for(target)
        need(value.array.dtype.names == target.array.dtype.names)
        need(not value.array.dtype.names or value.array.dtype == target.array.dtype)
        need(value.array.ndim <= target.array.ndim)
        self.castable(value, target.array.dtype)
        return self.run(name, target, "", value)

    def update(self):
        name, target = self.target()
        if self.chance(0.3):
            target = Term(name, self.names[name])
        sign, value = self.choose(*SIGNS), self.value_for(target)
        dtypes = target.array.dtype, value.array.dtype
        need(not any(dtype == BF16 or dtype.names for dtype in dtypes))
        if sign in ("**", "@"):
            need(not any(is_float(dtype) or dtype == np.bool_ for dtype in dtypes))
            need(sign == "**" or 1 in (target.array.ndim, value.array.ndim))
        if not target.array.ndim:  # NumPy checks the range of a scalar that it stores.
            need(self.term(f"({target} {sign} {value})").array.dtype == dtypes[0])
            need(target.text != name and not value.array.ndim)
        return self.run(name, target, sign, value)
