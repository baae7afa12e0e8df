"""Finding threads, assistants and crons by what they hold, without reading them all."""
