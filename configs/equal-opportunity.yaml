# Among those who do earn over $40,000, the decision value hardly varies with gender.
data:
  path: ../sample_data/workers.csv
  target: over_40k
  exclude: [race]
estimator: EqualOpportunityClassifier
params:
  sensitive_cols: [gender]
  positive_target: "yes"
  covariance_threshold: 0.01
validation: {folds: 5}
output: equal-opportunity.pkl
