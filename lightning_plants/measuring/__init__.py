"""From outlines to traits in real units, their totals, and how wrong those may be."""
