"""Networks and kernels that several methods share."""
