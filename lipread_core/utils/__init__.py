"""Storage, locks, errors, logging, progress, devices and distributed training."""
