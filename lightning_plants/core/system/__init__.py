"""The machine: its files, threads, devices and processes."""
