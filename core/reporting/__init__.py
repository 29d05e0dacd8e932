"""A model as people and databases read it: tables, reasons, plots, the HTML report and SQL."""
