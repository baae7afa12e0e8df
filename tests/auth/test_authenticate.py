import dataclasses
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import pytest
from fastapi import HTTPException
from langgraph_sdk import Auth
from pydantic import BaseModel, SecretStr
from starlette.authentication import SimpleUser

from stepwell.api import create_app
from stepwell.errors import SettingsError
from stepwell.runs.records import StreamMode, timestamp
from tests.api.conftest import connect, say
from tests.auth.conftest import PROJECT, signed, token_of, write_config
from tests.support.server import ServerProcess

OWN = "own_rules:auth"


@dataclasses.dataclass
class Member:
    identity: str
    permissions: tuple = ("write",)

    def is_staff(self):
        return True


class Account(BaseModel):
    identity: str
    token: SecretStr


class Named(SimpleUser):
    identity = "ann"


def test_authenticate_gets_each_argument_that_it_names(auth, serve):
    got = {}

    @auth.authenticate
    async def check(
        request,
        authorization,
        headers,
        method,
        path,
        path_params,
        query_params,
        scope,
        scopes,
        user,
    ):
        got.update(locals(), body=await request.json())
        return "ann"

    ann = serve(OWN)("ann")
    ann.post("/threads", json={"thread_id": "one"})
    reply = ann.patch("/threads/one?a=b", json={"metadata": {"x": 1}})
    assert reply.json()["metadata"] == got["body"]["metadata"] == {"x": 1}
    assert got["authorization"] == got["headers"][b"authorization"].decode()
    assert (got["method"], got["path"], got["scope"]["type"]) == ("PATCH", "/threads/one", "http")
    assert (got["path_params"], dict(got["query_params"])) == ({"thread_id": "one"}, {"a": "b"})
    assert (got["scopes"], got["user"].is_authenticated) == ([], False)


def test_each_form_of_user_reaches_the_handlers(auth, serve):
    forms = {
        "text": ("ann", []),
        "dict": ({"identity": "ann", "permissions": ["read"]}, ["read"]),
        "pair": ((["admin"], {"identity": "ann"}), ["admin"]),
        "pair-with-text": ((["admin"], "ann"), ["admin"]),
        "object": (Member("ann"), ["write"]),
        "model": (Account(identity="ann", token="hush"), []),
        "starlette": (Named("Ann"), []),
    }
    seen = {}
    auth.authenticate(lambda query_params: forms[query_params["form"]][0])

    @auth.on
    async def note(ctx, value):
        seen[value["metadata"]["form"]] = ctx

    client = serve(OWN)()
    for form, (_, permissions) in forms.items():
        client.post(f"/threads?form={form}", json={"metadata": {"form": form}}).raise_for_status()
        user = seen[form].user
        assert isinstance(user, Auth.types.BaseUser) and user.is_authenticated
        assert (user.identity, user["identity"], dict(user)["identity"]) == ("ann",) * 3
        assert seen[form].permissions == user.permissions == permissions
    assert seen["object"].user.is_staff()
    assert seen["model"].user.token.get_secret_value() == "hush"


def test_whatever_goes_wrong_in_authenticate_keeps_the_caller_out(auth, serve, caplog):
    token = token_of("ann")
    outcomes = {
        "sdk": (Auth.exceptions.HTTPException(403, "No.", {"x-why": "banned"}), 403),
        "fastapi": (HTTPException(429, {"wait": 3}), 429),
        "assert": (AssertionError(), 401),
        "crash": (ValueError(f"bad token {token}"), 500),
        "none": (None, 401),
        "nameless": ({"token": token}, 500),
    }

    @auth.authenticate
    async def check(query_params):
        outcome = outcomes[query_params["case"]][0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    client = serve(OWN)()
    replies = {case: client.post(f"/threads?case={case}") for case in outcomes}
    assert [r.status_code for r in replies.values()] == [status for _, status in outcomes.values()]
    assert (replies["sdk"].json(), replies["sdk"].headers["x-why"]) == ({"detail": "No."}, "banned")
    assert replies["fastapi"].json() == {"detail": {"wait": 3}}
    assert "ValueError" in caplog.text and token not in caplog.text + replies["crash"].text


def test_a_slow_plain_authenticate_holds_up_nobody_else(auth, serve):
    entered, released = threading.Event(), threading.Event()

    @auth.authenticate
    def check(authorization):
        if "slow" in authorization:
            entered.set()
            assert released.wait(20)
        return "ann"

    user = serve(OWN)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(user("slow").post, "/threads")
        entered.wait()
        assert user("quick").post("/threads").status_code == 200
        released.set()
        assert waiting.result().status_code == 200


def test_keys_and_users_share_a_server_and_nothing_else(auth, serve):
    auth.authenticate(lambda authorization: authorization and "ops")
    user = serve(OWN, api_keys="ops:the-key-of-ops")
    named_ops, with_key = user("ops"), user()
    with_key.headers["authorization"] = "Bearer the-key-of-ops"
    for client, name in ((named_ops, "user's"), (with_key, "key's")):
        client.post("/threads", json={"thread_id": "one", "metadata": {"whose": name}})
        assert [t["metadata"] for t in client.post("/threads/search").json()] == [{"whose": name}]
    assert [user().get(path).status_code for path in ("/ok", "/metrics")] == [200, 401]


def test_a_graph_sees_its_user_and_no_request_can_forge_one(serve):
    ann = serve()("ann")
    forged = {"langgraph_auth_user": {"identity": "root"}, "langgraph_auth_user_id": "root"}
    forged["langgraph_auth_permissions"] = ["admin"]
    sent = {"config": {"configurable": forged}, "context": forged}
    assistant = ann.post("/assistants", json={"graph_id": "whoami", **sent}).json()["assistant_id"]
    run = {"assistant_id": assistant, "input": {}, "metadata": forged, **sent}
    seen = ann.post("/runs/wait", json=run).json()["seen"]
    del seen["folder"]
    assert seen == {"names": ["ann"] * 3, "id": "ann", "permissions": ["write"], "has_token": True}

    run = {"assistant_id": "made_for_user", "input": {}, "if_not_exists": "create"}
    ann.post("/threads/one/runs/wait", json=run)
    assert ann.get("/threads/one/state").json()["values"]["seen"] == {"made_for": "ann"}
    assert ann.get("/assistants/made_for_user/graph").status_code == 200


def test_every_identity_has_a_folder_of_its_own(database, serve):
    user = serve(f"{PROJECT}/rules.py:split")
    names = [
        "ann",
        "Ann",
        "../ann",
        "ann/",
        "a|b",
        "a:b",
        "安",
        "娜",
        ".",
        "con",
        "x" * 900,
        "@users",
        "a\0b",
    ]
    run = {"assistant_id": "whoami", "input": {}}
    folders = [user(name).post("/runs/wait", json=run).json()["seen"]["folder"] for name in names]
    assert len({folder.casefold() for folder in folders}) == len(names)
    assert all(re.fullmatch(r"user\.[a-z0-9-]*\.[0-9a-f]{32}", folder) for folder in folders)


def test_no_path_leads_into_another_users_folder(serve):
    user = serve()
    user("ann").put("/files/notes.txt", content="private").raise_for_status()
    [folder] = [path.name for path in Path("workspace").glob("user.*")]
    for client in (user("Ann"), user(f"../{folder}"), user(folder)):
        paths = ("notes.txt", f"%2e%2e/{folder}/notes.txt", f"{folder}/notes.txt")
        assert [client.get(f"/files/{path}").status_code for path in paths] == [404, 422, 404]
        assert client.get("/files").json() == []


def test_one_user_cannot_fill_the_queue_for_all(serve):
    user = serve(max_queued_runs=1)
    run = {"assistant_id": "echo", "input": say("later"), "after_seconds": 3600}
    statuses = [user(name).post("/runs", json=run).status_code for name in ("ann", "ann", "bo")]
    assert statuses == [200, 429, 200]


def test_the_user_outlasts_a_crash_and_the_token_is_shown_nowhere(tmp_path):
    config = write_config(f"{PROJECT}/rules.py:uniform")
    whoami = {"assistant_id": "whoami", "input": {}}
    with ServerProcess(tmp_path, "--config", config) as server:
        with connect(server.url, headers=signed("ann")) as ann:
            run = whoami | {"after_seconds": 1, "if_not_exists": "create"}
            shown = [ann.post("/threads/later/runs", json=run)]
            cron = whoami | {"schedule": "* * * * * *", "on_run_completed": "keep"}
            shown.append(ann.post("/runs/crons", json=cron))
        server.kill()
        restarted = timestamp()
        with connect(server.start().url, headers=signed("ann")) as ann:
            later = ann.get(f"/threads/later/runs/{shown[0].json()['run_id']}/join").json()
            search = {"metadata": {"cron_id": shown[1].json()["cron_id"]}, "status": "idle"}
            while not (
                ticks := [
                    thread["values"]
                    for thread in ann.post("/threads/search", json=search).json()
                    if thread["created_at"] > restarted
                ]
            ):
                time.sleep(0.05)
            assert later["seen"] == ticks[0]["seen"] and later["seen"]["has_token"]

            modes = [mode for mode in get_args(StreamMode) if mode != "messages"]
            for graph in ("whoami", "keeping", "careless"):
                run = {"assistant_id": graph, "input": {}, "stream_mode": modes}
                shown.append(ann.post("/threads/later/runs/stream", json=run))
            assert "[key] was refused" in shown[-1].text
            shown += [ann.get(f"/threads/later{each}") for each in ("", "/runs", "/history")]
            shown.append(ann.post("/runs/crons/search"))
        server.stop()
    assert [r.url for r in shown if token_of("ann") in r.raise_for_status().text] == []
    assert "careless" in server.output and token_of("ann") not in server.output


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"path": OWN}, "needs a function with @auth.authenticate"),
        ({"path": "json:loads"}, "no langgraph_sdk.Auth"),
        ({"path": "./nowhere.py:auth"}, "did not load"),
        ({"paht": OWN}, "auth.paht"),
        (OWN, '"auth" is not valid'),
    ],
)
def test_auth_that_cannot_be_enforced_stops_the_start(auth, section, cause):
    config = write_config(OWN)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"auth": section}))
    with pytest.raises(SettingsError, match=cause):
        create_app(config=config)


def test_an_argument_that_does_not_exist_stops_the_start(auth):
    auth.authenticate(lambda token: token)
    with pytest.raises(SettingsError, match="takes `token`"):
        create_app(config=write_config(OWN))


def test_with_auth_any_host_name_may_be_used(serve):
    assert serve()("ann").post("/threads", headers={"host": "agents.example"}).status_code == 200
