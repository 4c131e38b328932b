"""The base class of every record that is stored as JSON."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class StoredModel(BaseModel):
    """The base of every stored model.

    A field is stored under its alias, or under its name if it has none. To rename a field, declare
    `new_name: Annotated[int, Field(alias="stored_key")]` at the same position: record names hash
    the keys in order. Constructors and `model_copy` take the Python names.
    """

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        frozen=True,
        serialize_by_alias=True,
        validate_by_alias=True,
        validate_by_name=True,
    )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with the fields in `update` replaced.

        Raises
        ------
        ValueError
            If a key of `update` is not a field name. Pydantic would leave the field unchanged.
        """
        if unknown := sorted(set(update or ()) - type(self).model_fields.keys()):
            raise ValueError(
                f"update must hold field names of {type(self).__name__}; got {unknown}"
            )
        return super().model_copy(update=update, deep=deep)
