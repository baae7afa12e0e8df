"""`stepwell agentcp` through a crash."""

import sys

from tests.adapters.peers import STEPWELL
from tests.adapters.test_agentcp import shared_world, world  # noqa: F401


def test_after_a_crash_the_identity_and_the_thread_are_kept(world, model):  # noqa: F811
    world.llm.script = [None]
    while not world.llm.inbox.empty():
        world.llm.inbox.get()
    session_id = world.bob.say("Before the crash")
    world.llm.inbox.get(timeout=30)
    world.stepwell.kill()

    del world.stepwell.env["STEPWELL_AGENTCP_MODEL"]
    world.stepwell.env |= model.env
    world.stepwell.start()
    world.network.forget(session_id)
    world.bob.agent.invite_member(session_id, STEPWELL)
    assert world.bob.ask("After it", session_id) == ("content", "Hello.")
    assert model.bodies[0]["messages"][1]["content"].startswith("Before the crash")
    assert world.network.calls.count((STEPWELL, "sign_cert")) == 1

    world.stepwell.process.terminate()
    output = "".join(world.stepwell.output) + world.stepwell.process.communicate()[0]
    assert "After it" not in output and "Traceback" not in output
    if sys.platform != "win32":
        assert world.stepwell.process.returncode == 0
        assert (STEPWELL, "sign_out") in world.network.calls
