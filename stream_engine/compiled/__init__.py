"""How kernels are compiled and called, and the formulas that they share."""
