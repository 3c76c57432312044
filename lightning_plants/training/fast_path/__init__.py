"""Speed-ups that leave a step's result as it is."""
