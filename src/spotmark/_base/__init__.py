"""What every layer may use: arrays, kernels, secrets, argument checks and process set-up."""
