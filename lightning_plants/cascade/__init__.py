"""The water-deficit cascade (Deng et al., 2024): three models that watch a green wall."""
