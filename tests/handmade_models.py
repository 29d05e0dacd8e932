"""Models with chosen terms, for shapes that training would take long to reach."""

from dataclasses import replace

from linfit.io.formats import ColumnFormat
from linfit.model.model import Model
from linfit.model.predictor import Predictor
from linfit.model.record import Record
from linfit.model.roles import Roles
from linfit.models.base.encoder import Encoder, Feature
from linfit.models.base.terms import Condition, Fit, Output, Term


def rule(coefficient, *conditions, **fields):
    return Term(coefficient, tuple(Condition(*test) for test in conditions), **fields)


def fit_of(outputs, link="identity"):
    """`outputs` is a list of terms, or several by name."""
    named = outputs if isinstance(outputs, dict) else {"prediction": outputs}
    return Fit(tuple(Output(name, tuple(terms)) for name, terms in named.items()), link, None, None)


def save_model(columns, pooled, classes=(), by=(), groups=None, fill=None, ranges=None):
    """Write model.pkl. `columns` gives each column's kind, or its levels."""
    formats = {
        name: ColumnFormat(name, kind)
        if isinstance(kind, str)
        else ColumnFormat(name, "categorical", levels=tuple(kind))
        for name, kind in {**columns, "y": classes or "number"}.items()
    }
    features = {name: formats[name].kind for name in columns if name not in by}
    fill, ranges = fill or {}, ranges or {}
    encoded = {
        name: Feature(name, kind, name not in fill, formats[name].levels, range=tuple(ranges.get(name, ())))
        for name, kind in features.items()
    }
    predictor = Predictor(
        estimator="LinearRuleRegression",
        form="rules",
        roles=Roles(features, "y", tuple(classes), by=tuple(by)),
        encoder=Encoder(encoded, fill),
        pooled=pooled,
        groups=groups or {},
        formats=formats,
    )
    model = Model(predictor, Record(config={}, data_sha256="", versions={}, rows=0, train={}))
    model.save("model.pkl")
    return model


def save_with(model, **fields):
    """Write model.pkl, with these fields of the predictor changed."""
    replace(model, predictor=replace(model.predictor, **fields)).save("model.pkl")
