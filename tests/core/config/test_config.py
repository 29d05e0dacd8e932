from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest
import yaml
from command_line import run, write_config
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import EXAMPLES, altered, line

from linfit.config.job import load_job
from linfit.models.base.errors import ConfigError

pytestmark = pytest.mark.usefixtures("folder")

START = "data: {path: absent.csv, target: y}\nestimator: quantileregression\n"


def job(text, *overrides):
    Path("c.yaml").write_text(text, encoding="utf-8")
    return load_job("c.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (START + "params:\n  quantlie: 0.9\n", ["c.yaml:4", "params.quantlie", "Did you mean 'quantile'?"]),
        (START + "params:\n  quantile: 90\n", ["c.yaml:4", "between 0 and 1"]),
        (START + "params:\n  alpha: lots\n", ["c.yaml:4", "must be a number"]),
        (START + "params:\n  alpha: .inf\n", ["must be a number"]),
        (START + "params:\n  alpha: 1e999\n", ["must be a number"]),
        ("params:\n  alpha: 0\n  quantile: 0.1\n\n\n\n\n  quantile: 0.2\n" + START, ["line 3", "line 8"]),
        (START + "ouput: m.pkl\n", ["c.yaml:3", "'output'"]),
        ("estimator: LADRegression\ndata: {path: a.csv}\n", ["c.yaml:2", "data.target is required"]),
        (START.replace("quantileregression", "Quantile"), ["c.yaml:2", "QuantileRegression"]),
        (START + "params:\n\talpha: 1\n", ["c.yaml:4", "not tabs"]),
        (START + "seed: !!python/object/apply:os.getcwd []\n", ["c.yaml:3", "tags"]),
        (START + "---\nseed: 1\n", ["second YAML document"]),
        (START + "validation: {folds: 3, holdout: 0.2}\n", ["cannot be used together"]),
        (START + "require: {accuracy: {min: 1}}\n", ["not a metric"]),
        (START + "require: {r2: {}}\n", ["min or a max"]),
        (START + "calibrate: true\n", ["several quantiles"]),
        (START + "tune: {alpha: [0, -1]}\n", ["c.yaml:3", "tune.alpha is -1"]),
        (START + "tune: {quantile: [0.1, 0.9]}\n", ["cannot be tuned"]),
        (START + f"tune: {{alpha: {list(range(100))}, l1_ratio: {[0] * 100}}}\n", ["10,000 points"]),
        (START.replace("quantileregression", "LinearRuleRegression") + "inference: {}\n", ["same data"]),
        ("", ["not a config"]),
        ("a: " + "[" * 30 + "]" * 30, ["nested deeper"]),
        ("a: " + "[" * 100_000, ["nest"]),
        ("# " + "x" * 1_000_000, ["limit for a config"]),
        ("a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k},' * 9}]\n" for k in range(30)), ["aliases"]),
        ("a: &a [*a]\n", ["aliases"]),
        ("a: &a {<<: *a}\n", ["aliases"]),
        ("data:\n  path: *.csv\n", ["c.yaml:2", "quotes around globs"]),
        (START + "params: {<<: 3}\n", ["c.yaml:3", "<< takes a mapping"]),
        (START + "params:\n  <<:\n    alpha: -1\n", ["c.yaml:5", "params.alpha is -1"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_faults_are_named_before_any_data_is_read(text, expected):
    Path("c.yaml").write_text(text, encoding="utf-8")
    message = run("train", "c.yaml", code=2).err
    assert [part for part in expected if part not in message] == [], message


def test_values_take_the_type_of_their_key():
    loaded = job(
        "\ufeffdata:\r\n  path: a.csv\r\n  target: no\r\n  features: [on, 2024, 007, 1e3]\r\n  weight: none\r\n"
        "estimator: EqualOpportunityClassifier\r\n"
        "params: {C: 2e-3, positive_target: no, covariance_threshold: None, penalty: L2, max_iter: '50'}\r\n"
    )
    data, options = loaded.config.data, loaded.options
    assert (data.target, data.features, data.weight) == ("no", ("on", "2024", "007", "1e3"), "none")
    assert (options.C, options.positive_target, options.covariance_threshold) == (0.002, "no", None)
    assert (options.penalty, options.max_iter) == ("l2", 50)


def test_merge_keys_yield_to_the_mappings_own_and_to_earlier_ones():
    line().to_csv("data.csv", index=False)
    Path("c.yaml").write_text(
        "data: {<<: &file {path: data.csv}, target: y}\nvalidation: {<<: *file}\nestimator: QuantileRegression\n"
        "params:\n  quantile: 0.9\n  <<: [{alpha: 0.25, quantile: 0.1}, {alpha: 0.5, fit_intercept: no}]\n"
    )
    params = run("train", "c.yaml", "--json").json["params"]
    assert (params["quantile"], params["alpha"], params["fit_intercept"]) == (0.9, 0.25, False)


def test_quotes_and_the_str_tag_make_text():
    assert job(START.replace("y}", "y, weight: !!str null}")).config.data.weight == "null"
    assert job(START.replace("y}", "y, weight: 'null'}")).config.data.weight == "null"
    assert job(START.replace("y}", "y, weight: null}")).config.data.weight is None


def test_set_overrides_and_is_named_in_errors():
    loaded = job(START, "params.quantile=[0.1, 0.9]", "data.read.decimal=,", "data.read.date_format=%d/%m/%Y", "by=a")
    assert loaded.options.quantiles() == (0.1, 0.9)
    assert (loaded.config.data.read.decimal, loaded.config.data.read.date_format) == (",", "%d/%m/%Y")
    assert loaded.config.by == ("a",)
    with pytest.raises(ConfigError, match=r"^--set: params.alpha is -1"):
        job(START + "params: {alpha: 1}\n", "params.alpha=-1")
    with pytest.raises(ConfigError, match="KEY=VALUE"):
        job(START, "params.alpha")


@pytest.mark.parametrize("key", ["validation", "inference", "baseline", "clip", "decision", "points"])
def test_null_turns_a_section_off(key):
    assert getattr(job(f"{START}{key}: null\n").config, key) is None


def test_an_empty_section_takes_its_defaults():
    assert job(START + "inference:\n").config.inference.resamples == 200


def test_validation_is_turned_off_from_the_command_line():
    config = write_config(line(), "LADRegression", validation={"folds": 2})
    assert list(run("train", config, "--set", "validation=null", "--json").json["metrics"]) == ["train"]


def test_paths_are_relative_to_where_they_were_written(folder, monkeypatch):
    write_config(line(), "LADRegression", output="beside.pkl")
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    run("train", "../config.yaml")
    assert (folder / "beside.pkl").exists()
    line(50).to_csv("data.csv", index=False)
    done = run("train", "../config.yaml", "--json", "--set", "data.path=data.csv", "--set", "output=here.pkl")
    assert done.json["rows"] == 50
    assert Path("here.pkl").exists()


def test_schema_accepts_the_examples_and_rejects_faults():
    validator = jsonschema.Draft7Validator(run("models", "--schema").json)
    validator.check_schema(validator.schema)
    for example in EXAMPLES:
        validator.validate(yaml.safe_load(example.read_text(encoding="utf-8")))
    for fault in ("params: {quantlie: 0.5}", "params: {quantile: 9}", "tune: {alpha: [x]}", "sed: 1"):
        assert not validator.is_valid(yaml.safe_load(START + fault))


@settings(max_examples=300)
@given(
    st.sampled_from(EXAMPLES),
    st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 8),
            st.binary(max_size=3)
            | st.sampled_from([b"[", b"{", b": ", b"&a ", b"*a", b"\n", b"- ", b"~", b"'", b"9" * 99]),
        ),
        min_size=1,
        max_size=3,
    ),
)
def test_an_altered_config_loads_or_gives_a_config_error(example, edits):
    content = b"\n".join(line.split(b"#")[0] for line in example.read_bytes().splitlines()[1:])
    Path("c.yaml").write_bytes(altered(content, edits))
    with suppress(ConfigError):
        assert load_job("c.yaml").candidates
