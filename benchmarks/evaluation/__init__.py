"""Stepwell against LangChain's `create_agent`, on one real model. See docs/evaluation.md."""
