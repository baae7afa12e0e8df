"""From a thread's messages to one well-formed reply, whatever the model does.

`adapter` and `transport` speak to the server, `window` and `prompt` build the request, `parsing`
reads the reply, `live_text` streams it, and `recovery` asks again when any of that goes wrong.
"""

from stepwell.model.profile import Profile, build_model, profile_for

__all__ = ["Profile", "build_model", "profile_for"]
