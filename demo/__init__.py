"""A podcast service on Buslens. `app.py` is the place to start reading."""

FOLDER_VARIABLE = "BUSLENS_DEMO_FOLDER"
