"""A saved model as an MLflow pyfunc. MLflow copies this file, and runs it to load the model."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from dacmva.models.model import Model
from dacmva.serving.prediction import predict


class ServedModel(PythonModel):
    """Input columns are `MODALITY:FEATURE` and `covariates:NAME`, one row a patient."""

    def load_context(self, context: Any) -> None:
        self.model = Model.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        rows = model_input.set_axis(
            pd.Index([f"row{n}" for n in range(len(model_input))], name="patient")
        )

        tables: dict[str, Any] = {}
        for name in (*self.model.scalers, "covariates"):
            own = rows.columns[rows.columns.str.startswith(f"{name}:")]
            table = rows[own].set_axis(own.str.removeprefix(f"{name}:"), axis=1).dropna(how="all")
            tables |= {} if table.empty else {name: table.infer_objects()}
        clinical = tables.pop("covariates", None)
        table = predict(self.model, tables, clinical=clinical, everyone=True)
        return table.select_dtypes("number").reindex(rows.index).set_axis(model_input.index)


set_model(ServedModel())
