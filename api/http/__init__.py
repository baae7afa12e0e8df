"""What every route shares: who may call, request bodies, errors and replies."""
