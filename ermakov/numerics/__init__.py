"""Quadrature, Fourier and Hermite series, moments, linear algebra and least squares."""
