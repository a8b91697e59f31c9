"""OpenTelemetry. Only `settings` is imported while there is no endpoint."""
