# Rules that tell three species apart, one table for each. A missing value is a condition like any other.
data:
  path: ../sample_data/penguins.csv
  target: species
estimator: LogisticRuleRegression
params:
  max_rules: 4
validation: {folds: 5}
output: logistic-rules.pkl
