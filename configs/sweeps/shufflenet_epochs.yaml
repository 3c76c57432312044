# The three lengths of training that the ShuffleNet paper tries.
config: shufflenet
grid:
  trainer.max_epochs: [15, 20, 30]
