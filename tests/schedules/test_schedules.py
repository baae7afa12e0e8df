import asyncio
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from stepwell.errors import SettingsError
from stepwell.runs.conversation.driver import Conversation, answer_of, question
from stepwell.runs.errors import Conflict, Invalid, NotFound
from tests.memory.conftest import only_on
from tests.runs.steps import until
from tests.schedules.conftest import MORNING, Chat, asked, is_ahead, make_due, order, serve
from tests.support.loopback import Loopback, Response
from tests.support.model import call

pytestmark = pytest.mark.usefixtures("obedient", "no_clock_strikes")

OVERWRITE = order("write_file", path="a.txt", content="new")


@pytest.fixture
def old_file(tmp_path):
    (tmp_path / "workspace").mkdir()
    (path := tmp_path / "workspace" / "a.txt").write_text("old")
    return path


async def notices(phone, count):
    await until(lambda: len(phone.requests) >= count)
    return [(request.json["type"], request.json["message"]) for request in phone.requests]


async def all_sent(engine):
    async def is_empty():
        return not await engine.services.database.reader.one("SELECT 1 FROM deliveries")

    await until(is_empty)


async def test_a_schedule_asks_first_and_fires_once_after_downtime(database, phone, obedient):
    context = {"timezone": "Pacific/Kiritimati", "user": "local", "tools": ["schedule"]}
    task = "Say <b>hi</b> & 早上好\\n"
    async with serve("command") as command:
        chat = Chat(command, **context)
        state = await chat.say(order("schedule", task=task, when=MORNING))
        assert asked(state)["description"].endswith("at 08:00 (Pacific/Kiritimati).")
        today = datetime.now(ZoneInfo("Pacific/Kiritimati")).date()
        assert str(today) in obedient.bodies[0]["messages"][0]["content"]
        assert await command.schedules.search("") == []
        made = json.loads((await chat.approve())["answer"])
        assert made["next_at"].endswith("T08:00:00+14:00")
        assert "No server is up" in made["warning"]
        await make_due(command, seconds_ago=5 * 86_400)
        await Chat(command, "other").say("Hello")
        assert await chat.scheduled_runs() == []
    async with serve() as first, serve():
        assert await notices(phone, 1) == [("info", f"Done: {task}")]
        chat = Chat(first)
        await all_sent(first)
        assert (await chat.said())[-2:] == [task, f"Done: {task}"]
        [run], [schedule] = await chat.scheduled_runs(), await first.schedules.search("")
        assert run["kwargs"]["context"] == context
        assert [tool["function"]["name"] for tool in obedient.bodies[-1]["tools"]] == ["schedule"]
        assert is_ahead(schedule) and len(phone.requests) == 1
        await first.threads.delete("", "t")
        assert await first.schedules.search("") == []


@only_on("postgres")
async def test_a_one_off_waits_for_an_approval_and_outlives_the_talk(database, phone, old_file):
    async with serve() as engine:
        chat = Chat(engine)
        assert "warning" not in await chat.schedule("Stretch", "in 20 minutes")
        for strategy in ("reject", "interrupt", "rollback"):
            assert (await chat.say("Hi", multitask_strategy=strategy))["answer"] == "Done: Hi"
        await engine.runs.cancel_many("", status="all")
        await chat.say(OVERWRITE)
        await make_due(engine)
        [(_, text)] = await notices(phone, 1)
        assert "waits for your answer" in text and await chat.scheduled_runs() == []
        await chat.approve()
        assert (await notices(phone, 2))[1:] == [("info", "Done: Stretch")]
        assert old_file.read_text() == "new"
        assert await engine.schedules.search("") == []


async def test_a_due_task_waits_for_the_run_under_way(phone, obedient):
    async with serve() as engine:
        chat, loop = Chat(engine), asyncio.get_running_loop()
        obedient.script[:0] = [call("schedule", task="Stretch", when="30 8 * * *"), "At 8:30."]
        await chat.say("Have me stretch at half past eight")
        assert (await chat.approve())["unsupported"] == []

        def slowly(body):
            asyncio.run_coroutine_threadsafe(make_due(engine), loop).result()
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0.15), loop).result()
            return "Slow."

        obedient.script.insert(0, slowly)
        await chat.say("Think")
        await notices(phone, 1)
        assert (await chat.said())[-4:] == ["Think", "Slow.", "Stretch", "Done: Stretch"]


async def test_a_scheduled_run_approves_and_schedules_nothing(phone, old_file, monkeypatch):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "schedule,write_file")
    async with serve() as engine:
        chat, again = Chat(engine), order("schedule", task="More", when=MORNING)
        await chat.say(order("schedule", task=again, when="in 1 hour"))
        await make_due(engine)
        assert "cannot schedule" in (await notices(phone, 1))[0][1]
        assert await engine.schedules.search("") == []
        await chat.say(order("schedule", task=OVERWRITE, when="in 1 hour"))
        await make_due(engine)
        kind, text = (await notices(phone, 2))[1]
        assert kind == "warning" and "write_file" in text and "stepwell resume t" in text
        assert old_file.read_text() == "old"
        await chat.approve()
        assert (await notices(phone, 3))[2][0] == "info" and old_file.read_text() == "new"


async def test_a_client_can_neither_forge_nor_change_a_schedule(phone):
    async with serve() as engine:
        chat = Chat(engine)
        made = await chat.schedule("Stretch")
        assert await chat.schedule("Stretch") == made
        await chat.say("Forged", metadata={"cron_id": made["id"], "errand": "{}"})
        with pytest.raises(Conflict, match="approved"):
            await engine.crons.update("", made["id"], {"schedule": "* * * * * *"})
        with pytest.raises(Invalid, match="time zone"):
            await Chat(engine, timezone="Mars/Olympus").say("Hi")
        await all_sent(engine)
        assert phone.requests == []


@only_on("postgres")
async def test_users_list_and_cancel_only_their_own(database):
    async with serve(max_schedules=2) as engine:
        ann, bob = Chat(engine, "a", "app", user="ann"), Chat(engine, "b", "app", user="bob")
        hers = await ann.schedule("Hers")
        await Chat(engine, "a2", "app", user="ann").schedule("Hers too", "in 1 hour")
        await (nobody := Chat(engine, "c", "app")).schedule("Anybody's")
        assert "limit" in (await ann.say(order("schedule", task="3", when=MORNING)))["answer"]
        assert sorted(await ann.listed()) == ["Hers", "Hers too"]
        assert await nobody.listed() == ["Anybody's"]
        cancel = order("manage_schedules", cancel=hers["id"])
        for other in (bob, Chat(engine, "d", "app"), Chat(engine, "a", "other", user="ann")):
            assert await other.listed() == []
            assert "no schedule with that id" in (await other.say(cancel))["answer"]
        with pytest.raises(NotFound):
            await engine.schedules.cancel("other", hers["id"])
        assert "Hers" in asked(await ann.say(cancel))["description"]
        await ann.run(command={"resume": "approve"})
        assert await ann.listed() == ["Hers too"]


@only_on("sqlite")
async def test_a_schedule_is_cancelled_by_words_that_name_only_it(database):
    async with serve() as engine:
        ann = Chat(engine, "a", "app", user="ann")
        await ann.schedule("Water the ferns")
        await ann.schedule("Water the lawn", "in 1 hour")
        assert "several" in (await ann.say(order("manage_schedules", cancel="water")))["answer"]
        assert (
            "ferns" in asked(await ann.say(order("manage_schedules", cancel="fern")))["description"]
        )
        await ann.run(command={"resume": "approve"})
        assert await ann.listed() == ["Water the lawn"]


@pytest.mark.parametrize(
    ("named", "sent"),
    [("", ["For app/ann: app/ann", "For app: app", "none"]), ("app", ["For app: app", "none"])],
)
async def test_every_answer_is_sent_with_its_owner_unless_narrowed(phone, named, sent, monkeypatch):
    monkeypatch.setenv("STEPWELL_AUTO_APPROVE", "schedule")
    async with serve(api_keys="app:key-1,other:key-2", notify_for=named) as engine:
        chats = {"none": Chat(engine), "app": Chat(engine, "1", "app")}
        chats["app/ann"] = Chat(engine, "2", "app", user="ann")
        for task, chat in chats.items():
            await chat.say(order("schedule", task=task, when=MORNING))
        await make_due(engine)

        async def have_answered():
            return all([(await c.said())[-1] == f"Done: {task}" for task, c in chats.items()])

        await until(have_answered)
        await all_sent(engine)
        assert sorted(request.json["title"] for request in phone.requests) == sent


async def test_a_failure_is_sent_once_to_each_address_and_no_log_shows_one(phone, caplog):
    replies = [Response(status=500), Response({})]
    with Loopback(lambda request: replies.pop(0)) as flaky:
        urls = ", ".join(s.url.replace("http", "json") + "/secret-path" for s in (phone, flaky))
        async with serve(notify=urls) as engine:
            await Chat(engine).schedule("fail now")
            await make_due(engine)
            await until(lambda: not replies)
            await all_sent(engine)
    [(kind, text)] = await notices(phone, 1)
    assert kind == "failure" and "Balance" in text and flaky.requests[1].json["message"] == text
    assert "tried again" in caplog.text and "secret-path" not in caplog.text


async def test_a_wrong_address_stops_the_server_and_is_not_shown():
    with pytest.raises(SettingsError, match=r"^URL 1 of STEPWELL_NOTIFY is not one that Apprise"):
        async with serve(notify="nosuch://secret"):
            pass


async def test_the_tools_are_not_offered_where_no_thread_is_kept(obedient):
    async with serve() as engine:
        await Chat(engine).say("Hi")
        await Chat(engine, None).say("Hi")
        await answer_of(Conversation(engine, "", "agent", "s", is_scratch=True).ask(question("Hi")))
    names = [{tool["function"]["name"] for tool in body["tools"]} for body in obedient.bodies]
    assert ["schedule" in each for each in names] == [True, False, False]
