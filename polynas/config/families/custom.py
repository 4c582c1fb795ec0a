"""`family: package.module:function`: a network from the user's own builder."""

from typing import Any

from pydantic import ConfigDict, field_validator

from polynas.config.families.base import ModelConfig


class CustomConfig(ModelConfig):
    """Every key but `family` goes to the builder, whose signature says which are known."""

    model_config = ConfigDict(extra="allow")

    @field_validator("family")
    @classmethod
    def _check_spelling(cls, family: str) -> str:
        module, _, function = family.partition(":")
        if not all(name.isidentifier() for name in (*module.split("."), function)):
            raise ValueError(f"'{family}' is not of the form package.module:function")
        return family

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def takes_side(self, side: int) -> bool:
        """Only its author knows. No recipe asks it to, so this is on their word."""
        return True

    def summary(self) -> str:
        options = (f"{key}={value}" for key, value in self.options.items())
        return " ".join((self.family.partition(":")[2], *options))
