"""Bringing in the threads of a database that one of LangGraph's own savers wrote."""
