"""All that helps a small model, and would only be in a capable one's way.

Nothing here is used unless `Profile.is_small` is set. What concerns one tool is in its `Hints`.
"""
