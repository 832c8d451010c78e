"""A review: several agents read a change side by side, and the tests of their findings are run."""
