"""One plain class a stage. Nothing here knows of Ray, MLflow or test outcomes."""
