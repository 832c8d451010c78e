"""Roundtable: coding agents from several vendors at one table. The command line is the public interface."""
