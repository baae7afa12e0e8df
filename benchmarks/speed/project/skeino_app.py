"""skeino has no command of its own, and keeps checkpoints only for a graph that takes its saver."""

from react_graph import graph
from skeino import SkeinoSettings, create_app

app = create_app(
    graphs={"react": lambda saver: graph.copy({"checkpointer": saver})},
    settings=SkeinoSettings(checkpointer_scheme="sqlite", checkpointer_uri="data/skeino.sqlite"),
)
