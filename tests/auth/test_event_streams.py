"""Event streaming under a project's own auth."""

from tests.api.conftest import say
from tests.api.events.client import Talk, said, to_the_end


def test_a_stream_opened_early_shows_nothing_until_the_thread_is_the_readers_own(database, serve):
    user = serve()
    alice, bob = Talk(user("alice"), "same"), Talk(user("bob"), "same")
    with bob.listen() as events:
        alice.run("echo", say("rosebud"))
        assert bob.send("run.start", assistant_id="echo", input=say("mine"))["type"] == "error"
        alice.http.delete(alice.path).raise_for_status()
        bob.start("echo", say("mine"))
        seen = to_the_end(events)
    assert "rosebud" not in str(seen)
    assert said(seen, "values")[0]["messages"][0]["content"] == "mine"


def test_a_stream_ends_when_its_thread_is_taken_from_the_reader(serve, auth):
    async def name(authorization):
        return authorization.removeprefix("Bearer ").partition("-")[0]

    async def members_only(ctx, value):
        return {"members": {"$contains": ctx.user.identity}}

    auth.authenticate(name)
    auth.on.threads.read(members_only)
    user = serve("own_rules:auth")
    alice, bob = Talk(user("alice"), "shared"), Talk(user("bob"), "shared")
    run = alice.start("echo", say("hang"), metadata={"members": ["alice", "bob"]})["result"]
    with bob.listen(["lifecycle"]) as events:
        assert next(events)["params"]["data"]["event"] == "running"
        alice.http.patch(alice.path, json={"metadata": {"members": ["alice"]}}).raise_for_status()
        alice.http.post(f"{alice.path}/runs/{run['run_id']}/cancel").raise_for_status()
        assert [event["type"] for event in events] == ["error"]
