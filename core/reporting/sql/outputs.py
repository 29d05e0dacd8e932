"""From the sums of terms to the columns of `predict`: the link, and the likeliest class."""

from collections.abc import Sequence

from linfit.model.model import Model
from linfit.models.base.links import find_link
from linfit.reporting.sql.dialects import Dialect
from linfit.reporting.sql.stages import Stage
from linfit.reporting.sql.syntax import Names, case, chain


class OutputWriter:
    """The `SqlWriter` that a link writes its formula with. It collects the stages that the link adds."""

    def __init__(self, names: Names, dialect: Dialect) -> None:
        self.stages: list[Stage] = []
        self._names, self._dialect = names, dialect

    def outputs(self, model: Model, sums: Sequence[str]) -> list[str]:
        """An expression for each of `model.columns`."""
        values = find_link(model.predictor.pooled.link).sql(sums, self)
        if not model.roles.classes:
            return values
        probabilities = self.stage("probabilities", "The probability of each class.", "p", values)
        return [self._likeliest(model, probabilities), *probabilities]

    def _likeliest(self, model: Model, probabilities: Sequence[str]) -> str:
        """Of equally likely classes, the first."""
        is_text = model.classes_.dtype == object  # else whole numbers, or true and false
        *labels, last = (self._dialect.text(label) if is_text else label.upper() for label in model.roles.classes)
        return case(zip(probabilities[:-1], labels, strict=True), last, subject=self.largest(probabilities))

    def stage(self, name: str, purpose: str, stem: str, values: Sequence[str], also: Sequence[str] = ()) -> list[str]:
        names = [self._names.claim(f"{stem}_{index + 1}") for index in range(len(values))]
        self.stages.append(Stage(name, purpose, dict(zip([*also, *names], [*also, *values], strict=True))))
        return names

    def smallest(self, values: Sequence[str]) -> str:
        return f"{self._dialect.least}({', '.join(values)})"

    def largest(self, values: Sequence[str]) -> str:
        return f"{self._dialect.greatest}({', '.join(values)})"

    def added(self, values: Sequence[str]) -> str:
        return chain(values, "\n+ ")

    def in_order(self, values: Sequence[str]) -> list[str]:
        smallest, largest = self.smallest, self.largest
        if len(values) == 1:
            return list(values)
        if len(values) <= 3:
            middle = [largest([smallest(values[:2]), smallest([largest(values[:2]), last])]) for last in values[2:]]
            return [smallest(values), *middle, largest(values)]
        purpose = "Put each row's quantiles in rising order."
        (array,) = self.stage("sorted", purpose, "quantiles", [self._dialect.sorted_array(values)])
        return [self._dialect.element(array, index) for index in range(len(values))]
