"""A model as one SQL SELECT. Start at `select.model_sql`.

`cells` and `levels` read a table's columns as `linfit.io` reads a file's, each in a list of steps. `syntax` packs those
into subqueries, `dialects` has what differs between engines, and `verify` runs the result.
"""
