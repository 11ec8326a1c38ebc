"""Generators of OpenCL C 1.2. They need no driver, and write the same text for every device."""
