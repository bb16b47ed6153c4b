"""What a trial of `auto` is given. search_spaces/auto.yaml says what each setting does."""

from pydantic import Field

from dacmva.search.space import StageSettings


class StudentSettings(StageSettings):
    """The defaults are the closed form that every input gets, and at which the search starts."""

    linear: float = Field(default=1.0, ge=0)
    additive: float = Field(default=0.5, ge=0)
    axes: int = Field(default=30, ge=1)
    penalty: float = Field(default=0.15, gt=0)
    noise: float = Field(default=0.5, ge=0)
    real_share: float = Field(default=0.2, ge=0, le=1)
    missed_variance: float = Field(default=0.8, gt=0)
    plain_share: float = Field(default=0.15, ge=0, le=1)
