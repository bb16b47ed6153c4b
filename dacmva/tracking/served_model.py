"""A saved model as an MLflow pyfunc. MLflow copies this file, and runs it to load the model."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import dacmva


class ServedModel(PythonModel):
    """Input columns are `a:FEATURE`, `b:FEATURE` and `covariates:NAME`, one row a patient."""

    def load_context(self, context: Any) -> None:
        self.model = dacmva.Model.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        rows = model_input.set_axis(
            pd.Index([f"row{n}" for n in range(len(model_input))], name="patient")
        )

        def part(prefix: str) -> pd.DataFrame | None:
            table = rows.filter(regex=f"^{prefix}:").dropna(how="all")
            return (
                None if table.empty else table.rename(columns=lambda name: name.partition(":")[2])
            )

        table = dacmva.predict(self.model, part("a"), part("b"), part("covariates"))
        return table.drop(columns="inputs").reindex(rows.index).set_axis(model_input.index)


set_model(ServedModel())
