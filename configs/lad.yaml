# Least absolute deviations: a line that outliers cannot pull. Categories and missing values need no preparation.
data:
  path: ../sample_data/penguins.csv
  target: body_mass_g
estimator: LADRegression
inference: {resamples: 200}   # adds standard errors and intervals to `linfit explain`
output: lad.pkl
