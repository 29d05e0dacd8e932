"""The dead-zone regressor as a scikit-learn estimator."""

from linfit.estimators.base import Regressor
from linfit.models.dead_zone import DEAD_ZONE


class DeadZoneRegressor(Regressor):
    """A linear fit in which an error costs nothing up to `threshold`, and its size, its square or 1 beyond."""

    declaration = DEAD_ZONE
