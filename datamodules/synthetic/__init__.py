"""The built-in sample: seeded, synthetic scenes of plants on soil."""
