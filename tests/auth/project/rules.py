"""Ways in which projects write their `auth`. A token is a user's name and then `-token-…`."""

from urllib.parse import unquote

from langgraph_sdk import Auth


async def authenticate(authorization):
    name, found, _ = (authorization or "").removeprefix("Bearer ").partition("-token-")
    if not found:
        raise Auth.exceptions.HTTPException(401, "Who are you?")
    token = authorization.removeprefix("Bearer ")
    return {"identity": unquote(name), "permissions": ["write"], "token": token}


async def mark(ctx, value):
    value.setdefault("metadata", {})["owner"] = ctx.user.identity


async def only_own(ctx, value):
    return {"owner": ctx.user.identity}


async def mark_and_filter(ctx, value):
    await mark(ctx, value)
    return await only_own(ctx, value)


async def own_namespace(ctx, value):
    value["namespace"] = (ctx.user.identity, *(value["namespace"] or ()))


# One handler for everything.
uniform = Auth()
uniform.authenticate(authenticate)
uniform.on(mark_and_filter)
uniform.on.store(own_namespace)

# What creates only marks, and what changes only filters.
split = Auth()
split.authenticate(authenticate)
split.on(only_own)
split.on(actions=["create", "create_run"])(mark)
split.on.store(own_namespace)
