"""A project's own app, with a little of all that one can have."""

import asyncio
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, UploadFile, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from own_graphs import RESOURCES, client


@asynccontextmanager
async def lifespan(app):
    app.state.graphs = await client.assistants.count()
    await asyncio.sleep(0.1)
    RESOURCES["pool"] = "open"
    yield {"greeting": "hello"}
    RESOURCES.clear()


app, router = FastAPI(lifespan=lifespan), APIRouter()
app.add_middleware(CORSMiddleware, allow_origins=["https://site.example"], allow_methods=["*"])


@app.middleware("http")
async def stamp(request, call_next):
    if request.scope["path"] == "/alias":
        request.scope["path"] = "/threads/count"
    response = await call_next(request)
    response.headers["x-stamp"] = "yes"
    return response


@app.get("/")
@app.get("/ok")
@app.get("/threads")
def home(request: Request):
    return [request.state.greeting, request.app.state.graphs]


@app.post("/alias")
@router.post("/upload")
async def upload(file: UploadFile):
    return len(await file.read())


@router.post("/ask")
async def ask():
    return await client.runs.wait(None, "echo", input={})


@app.websocket("/socket")
async def shout(socket: WebSocket):
    await socket.accept()
    await socket.send_text((await socket.receive_text()).upper())
    await socket.close()


app.include_router(router)
app.mount("/static", PlainTextResponse("mounted"))
