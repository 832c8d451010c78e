"""What is installed here, and what a repository needs: the facts behind `doctor` and `new`."""
