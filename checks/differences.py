"""Where Stepwell differs from `langgraph dev` on purpose.

Each topic is a row of the table in docs/http-api.md. Each pattern is searched for in a line of the
form `/scenario/call/path: ours X, theirs Y`.
"""

ONLY_THEIRS = r": ours '\(absent\)'"
ONLY_OURS = r": ours .*, theirs '\(absent\)'$"

DIFFERENCES = {
    "Ids": [r"^/assistants/get by graph id/", r"^/threads/create named/"],
    "Rejoining": [r"^/runs/join ended stream/result: ours \[.*, theirs \[\]$"],
    # The comparison joins neighbouring chunks on both sides.
    "Token events": [],
    "More that works": [
        r"^/mode_(tools|lifecycle)/.*(422|None$|replies: ours \[\{'status': 200)",
        r"^/threads/keep latest/",
        r"^/time_travel/state selected/result/\w+" + ONLY_THEIRS,
        r"^/time_travel/history before id/",
    ],
    "Unsupported options": [],
    "Statuses": [
        r"^/runs/no graph/replies/0/status: ours 404, theirs 422",
        r"^/(threads/update state with no graph|stateless/resume)/.*: ours 422, theirs 400",
    ],
    "No input": [r"^/stateless/no input/result/__error__/message: "],
    "Stateless runs": [
        r"^/(failure/stream|stateless/create)/replies/0/.*: ours '/threads/ID/.*, theirs '/runs/",
        r"^/stateless/stream/replies: ours \[\{'status': 200",
    ],
    "Awaited runs": [r"^/thread_stream/awaited/result: "],
    "After a cancel": [r"^/cancelling/thread/result/0/status: ours 'idle', theirs 'interrupted'"],
    "Durability": [r"/kwargs/(durability|checkpoint_during|resumable)" + ONLY_THEIRS],
    "Assistants": [
        r"^/assistants/.*/config/configurable" + ONLY_THEIRS,
        r"^/assistants/set latest/result/context/word: ours 'w', theirs 'v'",
    ],
    "Bookkeeping": [
        r"/(metadata|configurable)/(langgraph_\w+|run_attempt|user_id|__\w+)" + ONLY_THEIRS,
        r"^/mode_.*/data/1/(langgraph_(api_\w+|host|plan|version)|run_attempt)" + ONLY_THEIRS,
        r"/result/.*metadata/(thread_id|checkpoint_(map|ns)|created_by|mark|more)" + ONLY_THEIRS,
        r"/kwargs/config/(configurable|metadata)/(assistant|graph|run|thread)_id" + ONLY_THEIRS,
        r"^/(runs|stateless)/.*/metadata/(assistant|graph)_id" + ONLY_THEIRS,
        r"^/(supersteps/state|time_travel/edited)/result/metadata/graph_id" + ONLY_THEIRS,
        r"/kwargs/(feedback_keys|subgraphs|temporary)" + ONLY_THEIRS,
        r"^/crons/.*/payload/(config|enabled|timezone)" + ONLY_THEIRS,
        r"/(langsmith_session_name|response_schema)" + ONLY_THEIRS + ", theirs None",
        r"^/system/.*/(services|flags/langsmith_\w+|host/\w+_id)" + ONLY_THEIRS,
        r"^/shapes/.*/state_schema/title: ",
    ],
    "Extra fields": [
        r"^/threads/.*/(error|interrupts|values|config/configurable)" + ONLY_OURS,
        r"/(cancel_reason|kwargs/\w+)" + ONLY_OURS,
        r"^/assistants/versions/result/\d/updated_at" + ONLY_OURS,
        r"^/mode_debug/.*/tasks/\d/state" + ONLY_OURS,
        r"/checkpoint/checkpoint_ns" + ONLY_OURS,
        r"^/system/info/result/(model|max_upload_bytes|stepwell_version|flags/\w+)" + ONLY_OURS,
    ],
}
