# The 10th, 50th and 90th percentile of a household's food spending, given its income.
data:
  path: ../sample_data/engel.csv   # relative to this file
  target: foodexp
estimator: QuantileRegression
params:
  quantile: [0.1, 0.5, 0.9]
validation: {folds: 5}
output: quantile.pkl
