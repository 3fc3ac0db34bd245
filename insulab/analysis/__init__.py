"""Opening runs, statistics, plots and the report. Imports neither torch nor Ray."""
