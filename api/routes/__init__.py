"""The routes of the Agent Server protocol. They translate HTTP; the engine does the rest."""
