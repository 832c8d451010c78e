"""A kind of run for which no front end has any code."""
