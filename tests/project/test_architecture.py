import re
import subprocess
import sys

from command_line import ROOT

PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")

FIT_WITH_THE_NEW_LOSS = """
import numpy as np
from scipy.optimize import minimize
import linfit

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 2))
y = 2 * X[:, 0] + rng.standard_t(2, 400)
twin = minimize(lambda w: np.log(np.cosh(X @ w[1:] + w[0] - y)).mean(), np.zeros(3), tol=1e-12)
fitted = linfit.LinearRegression(loss="log_cosh").fit(X, y)
assert abs(fitted.objective_ - twin.fun) < 1e-9 and fitted.gap_ <= 1e-8
for kind in (linfit.LinearRuleRegression, linfit.AdditiveRegression):
    assert np.corrcoef(kind(loss="log_cosh").fit(X, y).predict(X), X[:, 0])[0, 1] > 0.9
"""


def test_the_new_loss_on_the_page_is_all_that_is_needed():
    """In a process of its own, since the options list the families when they are first imported."""
    (family,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    added = f"from linfit.models.base import families\nexec({family!r}, vars(families))"
    subprocess.run([sys.executable, "-c", added + FIT_WITH_THE_NEW_LOSS], check=True)


def test_the_files_that_the_page_names_exist():
    names = re.findall(r"`(\w+/[\w/]+\.py)`", PAGE)
    assert names
    assert [name for name in names if not (ROOT / name).exists() and not (ROOT / "core" / name).exists()] == []
