"""The journal: the stored steps of each run, and its budget.

A run is a plain function that does its work through the journal. When it is run again after a crash or a
halt, the steps that have finished are read back instead of repeated.
"""
