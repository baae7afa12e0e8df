"""How a run is queued, claimed, executed and recovered."""
