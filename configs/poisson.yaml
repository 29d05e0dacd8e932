# A count: each term multiplies the expected number of departures.
data:
  path: ../sample_data/departures.csv
  target: departures
  features: [airport, date]
  calendar: [weekday]
estimator: LinearRegression
params:
  loss: poisson
validation: {folds: 4, time: date}
output: poisson.pkl
