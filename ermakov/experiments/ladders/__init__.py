"""The ablations of the EB-Net paper. A *ladder* is a family's sequence of model variants."""
