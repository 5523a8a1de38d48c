"""The report: one page that a manager can read, with the diagnostics at its end."""
