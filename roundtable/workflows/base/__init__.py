"""What all kinds of run share: their spec, their life cycle and their summary."""
