# Fit as many households as possible to within 10%, however far off the others are.
data:
  path: ../sample_data/engel.csv
  target: foodexp
estimator: DeadZoneRegressor
params:
  threshold: 0.1
  relative: true     # the threshold is a share of the target
  effect: constant   # every miss costs the same
  fit_intercept: true
output: dead-zone.pkl
