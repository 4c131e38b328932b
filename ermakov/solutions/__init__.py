"""The interface of a solution, its observables and its plots."""
