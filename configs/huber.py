"""The loss that custom-loss.yaml trains."""

import numpy as np

from linfit import BaseScipyMinimizeRegressor


class HuberRegression(BaseScipyMinimizeRegressor):
    """Squared loss for residuals up to `delta`, and absolute loss beyond."""

    def __init__(self, delta=1.0, alpha=0.0, l1_ratio=0.0, fit_intercept=True):
        super().__init__(alpha=alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
        self.delta = delta

    def _get_objective(self, X, y, sample_weight):
        shares = sample_weight / sample_weight.sum()

        def loss(params):
            residuals = y - X @ params
            clipped = np.clip(residuals, -self.delta, self.delta)
            return shares @ (clipped * (residuals - clipped / 2)) + self._regularized_loss(params)

        def gradient(params):
            clipped = np.clip(y - X @ params, -self.delta, self.delta)
            return -(shares * clipped) @ X + self._regularized_grad_loss(params)

        return loss, gradient
