"""The solvers of method="net", which train a network on the equation and the initial state alone.

Each solver submits candidates to the loop in `training`:

- `harmonic`: one network for all times, for a scalar problem in a harmonic trap. It builds on
  `reduced`, `growth` and `error_estimate`.
- `anharmonic`: one network for each time slab, for any other scalar problem. It builds on
  `time_slabs` and `slab_equations`.
- `planar`: a two-branch network, for a problem in matrix form. It builds on `planar_embedding`,
  `planar_slabs` and `two_branch_network`.

A *slab* is a time interval with separate weights, which starts from the final state of the previous
one. A *unit* is a neuron of the hidden layer, and the *head* is the fixed basis in time that
multiplies a network's outputs (see `nn.heads`).
"""
