"""Each client as its users would set it up: a base URL, a tool, streaming, and its own record of the chat.

Each takes Cutline's address without `/v1` and a model name, and yields `ask(text)`, which gives the answer.
The frameworks take seconds to import, so each is imported only when its test runs.
"""

from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from json import loads

from tests.support.wire import WIRES

KEY = "sk-test"
INSTRUCTIONS = "Be brief."
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


def lookup(query: str) -> str:
    """Look something up."""
    return f"The {query} is fine"


def openai_client(address):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=f"{address}/v1", api_key=KEY, max_retries=0)


def anthropic_client(address):
    from anthropic import AsyncAnthropic

    return AsyncAnthropic(base_url=address, api_key=KEY, max_retries=0)


@asynccontextmanager
async def anthropic_sdk(address, model):
    messages = []
    tools = [{"name": "lookup", "input_schema": SCHEMA}]

    async def ask(content):
        messages.append({"role": "user", "content": content})
        async with client.messages.stream(
            model=model, max_tokens=1024, system=INSTRUCTIONS, tools=tools, messages=messages
        ) as stream:
            reply = await stream.get_final_message()
        messages.append({"role": "assistant", "content": reply.content})
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": lookup(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        return await ask(results) if results else reply.content[-1].text

    async with anthropic_client(address) as client:
        yield ask


@asynccontextmanager
async def openai_sdk(address, model, *, chained):
    items, previous = [], {}
    tools = [{"type": "function", "name": "lookup", "parameters": SCHEMA}]

    async def send(new):
        items.extend(new)
        stream = await client.responses.create(
            model=model,
            instructions=INSTRUCTIONS,
            tools=tools,
            input=new if chained else items,
            stream=True,
            **previous,
        )
        reply = [event async for event in stream][-1].response
        items.extend(reply.output)
        if chained:
            previous["previous_response_id"] = reply.id
        results = [
            {
                "type": "function_call_output",
                "call_id": item.call_id,
                "output": lookup(**loads(item.arguments)),
            }
            for item in reply.output
            if item.type == "function_call"
        ]
        return await send(results) if results else reply.output_text

    async with openai_client(address) as client:
        yield lambda text: send([{"role": "user", "content": text}])


@asynccontextmanager
async def agents_sdk(address, model, *, api):
    import agents

    agents.set_tracing_disabled(True)
    kind = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
    items = []

    async def ask(text):
        run = agents.Runner.run_streamed(agent, [*items, {"role": "user", "content": text}])
        async for _ in run.stream_events():
            pass
        items[:] = run.to_input_list()
        return run.final_output

    async with openai_client(address) as client:
        tools = [agents.function_tool(lookup)]
        agent = agents.Agent("assistant", instructions=INSTRUCTIONS, model=kind(model, client), tools=tools)
        yield ask


@dataclass
class Report:
    answer: str


@asynccontextmanager
async def pydantic_ai(address, model, *, api):
    """Its structured output is a tool call, so each exchange ends on a tool result.

    In Messages it would put the next question beside that result, which starts no turn, so there the
    output is asked for in the prompt.
    """
    from pydantic_ai import Agent, PromptedOutput
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    messages = []

    async def ask(text):
        async with agent.run_stream(text, message_history=messages) as run:
            report = await run.get_output()
        messages[:] = run.all_messages()
        return report.answer

    async with (anthropic_client if api == "messages" else openai_client)(address) as client:
        if api == "messages":
            llm = AnthropicModel(model, provider=AnthropicProvider(anthropic_client=client))
        else:
            kind = OpenAIResponsesModel if api == "responses" else OpenAIChatModel
            llm = kind(model, provider=OpenAIProvider(openai_client=client))
        output = PromptedOutput(Report) if api == "messages" else Report
        agent = Agent(llm, instructions=INSTRUCTIONS, tools=[lookup], output_type=output)
        yield ask


@asynccontextmanager
async def langchain(address, model, *, api):
    from langchain_core.messages import HumanMessage, SystemMessage
    from langchain_core.tools import tool

    if api == "messages":
        from langchain_anthropic import ChatAnthropic

        llm = ChatAnthropic(model=model, base_url=address, api_key=KEY, max_retries=0)
    else:
        from langchain_openai import ChatOpenAI

        llm = ChatOpenAI(
            model=model,
            base_url=f"{address}/v1",
            api_key=KEY,
            max_retries=0,
            use_responses_api=api == "responses",
        )
    looker = tool(lookup)
    messages = [SystemMessage(INSTRUCTIONS)]

    async def send(new):
        messages.extend(new)
        first, *rest = llm.bind_tools([looker]).stream(messages)
        reply = sum(rest, first)
        messages.append(reply)
        results = [looker.invoke(call) for call in reply.tool_calls]
        return await send(results) if results else reply.text

    yield lambda text: send([HumanMessage(text)])


CLIENTS = {
    "anthropic": anthropic_sdk,
    "openai-responses": partial(openai_sdk, chained=False),
    "openai-previous-response": partial(openai_sdk, chained=True),
    **{f"agents-{api}": partial(agents_sdk, api=api) for api in ("responses", "chat")},
    **{f"pydantic-ai-{api}": partial(pydantic_ai, api=api) for api in WIRES},
    **{f"langchain-{api}": partial(langchain, api=api) for api in WIRES},
}
