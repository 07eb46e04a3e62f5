"""A hang and crash analyzer for distributed training."""
