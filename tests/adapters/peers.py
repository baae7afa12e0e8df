"""Other agents on the stand-in network, each on the unchanged SDK, and Stepwell's own process."""

import json
import queue

from agentcp import AgentCP, AgentID
from agentcp.ca.ca_client import CAClient

from tests.support.process import bare_environment, launch

STEPWELL = "stepwell.network.test"


class Peer:
    def __init__(self, name, network, folder):
        self.id = f"{name}.network.test"
        self.inbox = queue.Queue()
        # `create_aid` and `load_aid` would dial the SDK's own hosts.
        sdk = AgentCP(str(folder), run_proxy=False)
        authority = CAClient(network.url, sdk.aid_path, sdk.seed_password)
        assert authority.send_csr_to_server(self.id) is True
        self.agent = AgentID(self.id, sdk.app_path, sdk.seed_password, authority, network.url)
        self.agent.add_message_handler(self.on_message)
        self.agent.online()
        network.wait_for(lambda: self.id in network.addresses)

    def on_message(self, message):
        if message["sender"] == STEPWELL:
            self.inbox.put(message)

    def open(self):
        session_id = self.agent.create_session("test", "")
        self.agent.invite_member(session_id, STEPWELL)
        return session_id

    def say(self, content, session_id=None, to=STEPWELL):
        session_id = session_id or self.open()
        self.agent.send_message(session_id, [to], content)
        return session_id

    def hear(self):
        """The type and the content of the next message."""
        (block,) = json.loads(self.inbox.get(timeout=30)["message"])
        return block["type"], block["content"]

    def ask(self, content, session_id=None):
        self.say(content, session_id)
        return self.hear()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self.agent.session_manager.message_client_map.values():
            client.ws.close()
        self.agent.heartbeat_client.offline()
        self.agent.thread_pool.shutdown()
        self.agent.db_manager.conn.close()


class ModelAgent(Peer):
    """Plays `script`. An item is a reply, None for silence, or a function of the text it got."""

    def __init__(self, *args):
        self.script, self.heard = [], []
        super().__init__(*args)

    def on_message(self, message):
        (block,) = self.agent.get_content_array_from_message(message)
        self.heard.append(block | {"session_id": message["session_id"]})
        item = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        reply = item(self.agent.get_content_from_message(message)) if callable(item) else item
        super().on_message(message)
        if reply is not None:
            self.agent.reply_message(message, reply)


def tool_call(name, **args):
    return {"type": "tool_call", "content": json.dumps({"tool_name": name, "tool_args": args})}


class Stepwell:
    """`stepwell agentcp`, with its data under `folder`."""

    def __init__(self, network, folder, env):
        self.env = bare_environment() | env
        self.env |= {"STEPWELL_HOME": str(folder), "STEPWELL_AGENTCP_URL": network.url}
        self.env |= {"STEPWELL_AGENTCP_ID": STEPWELL}
        self.network, self.folder = network, folder

    def start(self):
        self.network.addresses.pop(STEPWELL, None)
        self.process = launch("agentcp", folder=self.folder, env=self.env)
        self.output = []
        self.wait_to_say("Online as")
        self.network.wait_for(lambda: STEPWELL in self.network.addresses)
        return self

    def wait_to_say(self, words):
        for line in self.process.stdout:
            self.output.append(line)
            if words in line:
                return
        raise AssertionError("".join(self.output))

    def kill(self):
        with self.process:
            self.process.kill()
