# Who earns over $40,000: one value for each band of a number, as in a scorecard.
data:
  path: ../sample_data/workers.csv
  target: over_40k
  exclude: [gender, race]
estimator: AdditiveClassifier
params:
  shape: bands
  max_pieces: 4
  monotone: {hours_per_week: up}
  cuts: {age: [25, 35, 50]}
validation: {folds: 5}
output: additive-classifier.pkl
