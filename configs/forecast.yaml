# A nightly P10/P50/P90 forecast for each airport. docs/guide-forecast.md walks through it.
data:
  path: ../sample_data/departures.csv
  target: departures
  calendar: [weekday]   # the date itself is a trend
estimator: QuantileRegression
params:
  quantile: [0.1, 0.5, 0.9]
by: [airport]
clip: {min: 0}
calibrate: true
validation: {time: date, horizon: 14, folds: 12}   # the last 12 fortnights, each from the days before
baseline: {column: week_before}
require:   # otherwise exit 5, and yesterday's model stays
  skill: {min: 0}
  coverage: {min: 0.7}
output: forecast.pkl
