"""The kernels, one algorithm a file. Each function adds launches to an `Assembly`."""
