"""Studies that extend the EB-Net paper."""
