# Plain logistic regression, with the strength of its penalty chosen on held-out rows.
data:
  path: ../sample_data/workers.csv
  target: over_40k
  features: [age, education, married, hours_per_week]
  standardize: true
estimator: LogisticRegression
tune:
  alpha: [0, 0.01, 0.1]
output: logistic.pkl
