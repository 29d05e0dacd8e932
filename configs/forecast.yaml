# A nightly P10/P50/P90 forecast for each airport. docs/guide-forecast.md walks through it.
data:
  path: ../sample_data/departures.csv
  target: departures
  calendar: [weekday]   # the date itself is a trend
estimator: QuantileRegression
params:
  quantile: [0.1, 0.5, 0.9]
by: [airport]
validation: {folds: 4, time: date}   # each split is tested on days after those it was fitted to
calibrate: true
require:
  coverage: {min: 0.7}   # otherwise exit 5, and yesterday's model stays
output: forecast.pkl
