"""Runs the commands over named inputs, on threads or on Dask."""
