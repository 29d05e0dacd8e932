# One short curve for each ingredient, and a few rules, which add up to the strength of a concrete mix.
data:
  path: ../sample_data/concrete.csv
  target: strength
estimator: AdditiveRegression
params:
  max_pieces: 3
  interactions: 4
  monotone: {cement: up, age_days: up}
validation: {folds: 5}
output: additive.pkl
