"""Jobs on a Ray cluster. Only `connection` imports Ray, so the rest is there without the extra."""
