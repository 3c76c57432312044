"""What `fit` needs around the Trainer: settings, devices, loggers and resuming."""
