"""Coefficients, which are functions of t, and fields, which are functions of x and t.

This package converts users' numbers, formulas, callables and tables to objects that the solvers
evaluate, and locates their jumps and pulses. It imports nothing else from `ermakov.problems`.
"""
