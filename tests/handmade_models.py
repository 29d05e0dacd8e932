"""Models with chosen terms, for shapes that training would take long to reach."""

from linfit.io.formats import ColumnFormat
from linfit.model.model import Model, Record
from linfit.model.predictor import Predictor
from linfit.model.roles import Roles
from linfit.models.base.terms import Condition, Fit, Output, Term


def rule(coefficient, *conditions, importance=0.0):
    return Term(coefficient, tuple(Condition(*test) for test in conditions), importance=importance)


def fit_of(outputs, link="identity"):
    """`outputs` is a list of terms, or several by name."""
    named = outputs if isinstance(outputs, dict) else {"prediction": outputs}
    return Fit(tuple(Output(name, tuple(terms)) for name, terms in named.items()), link, None, None)


def save_model(columns, pooled, classes=(), by=(), groups=None, fill=None, ranges=None):
    """Write model.pkl. `columns` gives each column's kind, or its labels."""
    formats = {
        name: ColumnFormat(name, kind) if isinstance(kind, str) else ColumnFormat(name, "label", labels=tuple(kind))
        for name, kind in {**columns, "y": classes or "number"}.items()
    }
    features = {name: formats[name].kind for name in columns if name not in by}
    model = Model(
        estimator="LinearRuleRegression",
        form="rules",
        params={},
        quantiles=(),
        formats=formats,
        predictor=Predictor(Roles(features, "y", tuple(classes), by=tuple(by)), fill or {}, pooled, groups or {}),
        record=Record({"data": {"read": {"missing": []}}}, "", {}, 0, {}),
        seen_labels={name: formats[name].labels for name, kind in features.items() if kind == "label"},
        seen_gaps=tuple(name for name in features if name not in (fill or {})),
        ranges=ranges or {},
    )
    model.save("model.pkl")
    return model
