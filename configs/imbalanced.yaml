# Overestimating the strength of concrete is worse than underestimating it.
data:
  path: ../sample_data/concrete.csv
  target: strength
  standardize: true   # so that the penalty treats days and kilograms alike
estimator: ImbalancedLinearRegression
params:
  overestimation_punishment_factor: 10
  l1_ratio: 1         # a pure L1 penalty, which sets weak coefficients to exactly zero
tune:
  alpha: [0, 0.1, 1]
validation: {folds: 5}
output: imbalanced.pkl
