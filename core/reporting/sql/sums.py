"""Each output's sum of terms. They add up in the order in which `predict` adds them, so that they round alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from linfit.model.predictor import Predictor
from linfit.model.roles import GroupKey
from linfit.models.base.scores import is_level
from linfit.models.base.terms import Condition, Term
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.syntax import case, chain, one_of


@dataclass(frozen=True)
class Operand:
    """A column as the terms see it."""

    with_missing: str
    filled: str
    literal: Callable[[Any], str]


class Sums:
    def __init__(self, operands: Mapping[str, Operand], dialect: Dialect) -> None:
        self._operands, self._dialect = operands, dialect

    def of_output(self, predictor: Predictor, index: int) -> str:
        """Each group's own sum, and else the pooled model's."""
        by = predictor.roles.by
        groups = [
            (self._in_group(by, key), self._sum(fit.outputs[index].terms)) for key, fit in predictor.groups.items()
        ]
        return case(groups, self._sum(predictor.pooled.outputs[index].terms))

    def _in_group(self, by: Sequence[str], key: GroupKey) -> str:
        return " AND ".join(
            f"{operand.with_missing} IS NULL" if level is None else f"{operand.with_missing} = {operand.literal(level)}"
            for operand, level in zip(map(self._operands.__getitem__, by), key, strict=True)
        )

    def _sum(self, terms: Sequence[Term]) -> str:
        dialect = self._dialect
        levels: dict[str, dict[Any, float]] = {}
        intercept, parts = 0.0, []
        for term in (term for term in terms if term.coefficient):
            if term.is_intercept:
                intercept += term.coefficient
            elif is_level(term):
                effects, level = levels.setdefault(term.conditions[0].column, {}), term.conditions[0].value
                effects[level] = effects.get(level, 0.0) + term.coefficient
            else:
                parts.append(self._term(term))
        parts += [self._lookup(self._operands[name], effects) for name, effects in levels.items()]
        return chain([f"CAST({dialect.number(intercept)} AS {dialect.real})", *parts], "\n+ ")

    def _lookup(self, operand: Operand, effects: Mapping[Any, float]) -> str:
        branches = [(operand.literal(level), self._dialect.number(size)) for level, size in effects.items()]
        if len(branches) == 1:
            return self._where(f"{operand.filled} = {branches[0][0]}", branches[0][1])
        return case(branches, self._dialect.zero, subject=operand.filled)

    def _term(self, term: Term) -> str:
        value = self._dialect.number(term.coefficient)
        if term.column is not None:
            value += f" * {self._operands[term.column].filled}"
        return self._where(" AND ".join(self._tests(term.conditions)), value) if term.conditions else value

    def _where(self, test: str, value: str) -> str:
        """A comparison with NULL takes the ELSE, just as a missing value fails a condition."""
        return f"CASE WHEN {test} THEN {value} ELSE {self._dialect.zero} END"

    def _tests(self, conditions: Sequence[Condition]) -> list[str]:
        tests, excluded = [], dict[str, list[str]]()
        for test in conditions:
            operand = self._operands[test.column]
            if test.value is None:
                tests.append(f"{operand.with_missing} {'IS NULL' if test.op == 'is missing' else 'IS NOT NULL'}")
            elif test.op == "!=":
                excluded.setdefault(operand.filled, []).append(operand.literal(test.value))
            else:
                tests.append(f"{operand.filled} {test.op.replace('==', '=')} {operand.literal(test.value)}")
        return tests + [one_of(column, levels, negated=True) for column, levels in excluded.items()]
