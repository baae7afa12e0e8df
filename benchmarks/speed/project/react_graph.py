"""LangChain's ordinary ReAct agent, which knows nothing of Stepwell."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from task_tools import TOOLS

model = ChatOpenAI(model="scripted", base_url=os.environ["SCRIPTED_MODEL_URL"], api_key="none")
graph = create_agent(model, TOOLS)
