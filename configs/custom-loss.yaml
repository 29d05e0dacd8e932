# A loss of your own. The class, a subclass of linfit.BaseScipyMinimizeRegressor, is in huber.py beside this file.
data:
  path: ../sample_data/engel.csv
  target: foodexp
estimator: huber:HuberRegression   # module:Class; the saved model needs no such import
params:
  delta: 50   # the class's own argument
output: custom-loss.pkl
