"""Exact quantile regression. Read `solver` first; `problem` has the certificate."""
