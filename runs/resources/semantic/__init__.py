"""Semantic search in the store. Only a project with `store.index` imports it."""
