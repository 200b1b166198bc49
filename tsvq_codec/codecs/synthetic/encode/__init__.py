"""Finds the groups that are worth a trial of these methods, and makes the trial."""
