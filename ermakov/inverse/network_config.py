"""The hyperparameters of the Project 2 network."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ermakov.core.stored_model import StoredModel


class NetworkConfig(StoredModel):
    """The architecture, optimizer and loss weights of a `PotentialNetwork`."""

    width: PositiveInt
    epochs: PositiveInt
    learning_rate: PositiveFloat
    schedule: Literal["constant", "warm-cosine"]
    prefit_epochs: NonNegativeInt  # epochs that fit ψ to signed √ρ before the main training
    potential_gain: PositiveFloat  # V is this times its network's output
    energy_start: Literal["observed", "linspace"]
    energy_gain: PositiveFloat  # the energies move this many times faster than the weights

    data_weight: NonNegativeFloat
    physics_weight: NonNegativeFloat
    physics_ramp: NonNegativeFloat  # fraction of the epochs over which physics_weight ramps up
    order_weight: NonNegativeFloat
    ends_weight: NonNegativeFloat  # weight of ψ² at the two ends of the grid
    smoothness: Literal["plain", "relative"]  # V″², or V″²/(1e-8 + V²)
    smoothness_weight: NonNegativeFloat
    state_smoothness_weight: NonNegativeFloat  # weight of ψ″²
    broadcast_fault: bool  # Vψ formed as a column times a row, which pairs every Vᵢ with every ψⱼ

    def with_updates(self, **changes: object) -> NetworkConfig:
        """Return a validated copy with the fields in `changes` replaced."""
        fields = self.model_dump(by_alias=False) | changes
        return NetworkConfig.model_validate(fields, by_alias=False, by_name=True)


# Chosen on seeds 100 and 101, which no table reports.
TUNED_CONFIG = NetworkConfig(
    width=32,
    epochs=5000,
    learning_rate=1e-2,
    schedule="warm-cosine",
    prefit_epochs=300,
    potential_gain=40,
    energy_start="observed",
    energy_gain=1,
    data_weight=1.5,
    physics_weight=0.05,
    physics_ramp=0.3,
    order_weight=1,
    ends_weight=0.05,
    smoothness="plain",
    smoothness_weight=1e-8,
    state_smoothness_weight=0,
    broadcast_fault=False,
)
