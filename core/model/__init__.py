"""Everything that speaks to the model: from a thread's messages to one well-formed reply."""

from stepwell.model.profile import Profile, build_model, profile_for

__all__ = ["Profile", "build_model", "profile_for"]
