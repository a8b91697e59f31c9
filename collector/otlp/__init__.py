"""OpenTelemetry. Only `export` and `settings` are imported while there is no endpoint."""
