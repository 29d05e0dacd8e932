# Blend three naive forecasts, with weights that are not negative and add up to 1.
data:
  path: ../sample_data/departures.csv
  target: departures
  features: [day_before, week_before, four_weeks_before]
estimator: ProbWeightRegression
output: simplex.pkl
