"""Made-up data to time things on."""

import random
from dataclasses import dataclass

from benchmarks.speed.load import for_each
from benchmarks.speed.script import WORDS
from benchmarks.speed.sections.many_threads import add_threads


@dataclass(frozen=True)
class Scale:
    """The size of an installation, and of what is sent to it."""

    threads: int = 1
    turns: int = 1
    records: int = 1
    """Of assistants, of crons and of items in the store."""
    page: int = 1
    chars: int = 100
    species: int = 100

    @classmethod
    def of(cls, end, sizes):
        large = (2_000, 100, 1_000, 100, 100_000, 36_000)
        return cls() if end == "small" else cls(*map(sizes.scaled, large))


def prose(chars):
    """Lines of made-up words."""
    draw = random.Random(0)
    lines = ["".join(draw.choices(WORDS, k=16)).strip() + ".\n" for _ in range(chars // 81 + 1)]
    return "".join(lines)[:chars]


async def fill(server, scale):
    """Give a server its threads, and return the newest, which holds the turns."""
    await add_threads(server, range(scale.threads - 1))
    thread = await server.new_thread()
    await for_each(
        range(scale.turns), lambda _: server.run(thread=thread, plan="chat", stream=True), clients=1
    )
    return thread


def write_fish_tables(folder, species):
    """A release whose first species is Baba baba. Each species has 8 names and 5 countries."""
    import duckdb

    def word(number):
        return f"list_extract(words, 1 + ({number}) % {len(WORDS)})"

    def proper(text):
        return f"upper(left({text}, 1)) || substr({text}, 2)"

    tables = {
        "species": f"""i + 2 AS SpecCode, {proper(word("i // 10"))} AS Genus,
            {word("i * 7")} AS Species, {word("i")} || ' ' || {word("i // 60")} AS FBname,
            i % 500 AS FamCode, i % 2 AS Fresh, 1 - i % 2 AS Saltwater, 1.5 + i % 300 AS Length,
            repeat({word("i")} || ' ', 60) AS Comments FROM range({species}) AS t(i)""",
        "families": f"""i AS FamCode, {proper(word("i"))} || 'idae' AS Family
            FROM range(500) AS t(i)""",
        "comnames": f"""i // 8 + 2 AS SpecCode, 'English' AS Language,
            {word("i // 3600 + 9")} || ' ' || {word("i")} || ' fish' AS ComName
            FROM range({species * 8}) AS t(i)""",
        "countref": f"i::TEXT AS C_Code, {word('i')} || 'land' AS PAESE FROM range(200) AS t(i)",
        "country": f"""i // 5 + 2 AS SpecCode, (i % 200)::TEXT AS C_Code, 'native' AS Status
            FROM range({species * 5}) AS t(i)""",
    }
    folder.mkdir()
    with duckdb.connect() as db:
        db.execute("CREATE TABLE vocabulary AS SELECT ? AS words", [[w.strip() for w in WORDS]])
        for name, query in tables.items():
            db.sql(f"SELECT {query}, vocabulary").write_parquet(str(folder / f"{name}.parquet"))
    return folder
