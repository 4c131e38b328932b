"""Losses and optimizers: Adam with L-BFGS for one run or a batch, and Gauss-Newton."""
