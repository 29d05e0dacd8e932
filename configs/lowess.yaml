# Cleveland's LOWESS: a smooth curve of local lines that resists outliers. The model file holds the training rows.
data:
  path: ../sample_data/engel.csv
  target: foodexp
estimator: LowessRegression
params:
  kernel: tricube
  degree: 1
  robust_iterations: 3
  span: 0.6   # each local line uses the nearest 60% of the rows
output: lowess.pkl
