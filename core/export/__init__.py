"""A model in other forms: SQL, plots and the HTML report."""
