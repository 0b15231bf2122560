"""What everything else stands on: settings, files, processes, the database, Temporal and telemetry."""
