# A short table of rules that adds up to the strength of a concrete mix.
data:
  path: ../sample_data/concrete.csv
  target: strength
estimator: LinearRuleRegression
params:
  max_rules: 12       # hard limits on the saved table
  max_conditions: 3
validation: {folds: 5}
output: linear-rules.pkl
