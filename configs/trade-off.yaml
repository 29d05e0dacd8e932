# The most accurate classifier whose held-out parity ratio reaches 0.8. docs/guide-audit.md walks through it.
data:
  path: ../sample_data/workers.csv
  target: over_40k
  exclude: [race]
estimator: DemographicParityClassifier
params:
  sensitive_cols: [gender]
  positive_target: "yes"
tune:
  covariance_threshold: [0, 0.02, 0.05, 0.1, null]   # null is no bound
validation: {folds: 5}
require:
  parity_ratio: {min: 0.8}
output: trade-off.pkl
