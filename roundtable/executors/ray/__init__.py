"""The executor that runs jobs on a Ray cluster.

The coordinator is the machine that owns the run, and a node is a machine that does its jobs. Ray is imported
only where it is used, so this package can be imported without the `ray` extra.
"""
