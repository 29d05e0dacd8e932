# Each gender is predicted "yes" at no less than 80% of the other's rate, on the training rows.
data:
  path: ../sample_data/workers.csv
  target: over_40k
  exclude: [race]
estimator: DemographicParityClassifier
params:
  sensitive_cols: [gender]   # not a feature, and not needed to predict
  positive_target: "yes"
  min_ratio: 0.8
validation: {folds: 5}
output: demographic-parity.pkl
