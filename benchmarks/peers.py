"""An approval cycle in each peer, by its quickest way that still syncs every commit."""

from typing import TypedDict

from benchmarks.shop import order, refund


def agentbarrier(lab, url):
    from agentbarrier import runtime as ab
    from agentbarrier.errors import ApprovalRequired
    from agentbarrier.models import Decision

    if url.startswith("postgresql:"):
        store = ab.PostgresRuntimeStore(url, create_schema=True, migrate=True)
    else:
        store = ab.SQLiteRuntimeStore(url)
    lab.callback(store.close)
    always_ask = ab.RuntimePolicy("v1", (ab.PolicyRule("ask", ab.PolicyEffect.REQUIRE_APPROVAL),))
    protect = ab.RuntimeBarrier(policy=always_ask, store=store).protect
    tool = protect(refund, tool_name="refund", idempotency_key="order_id")

    def step(key):
        try:
            tool(**order(key))
        except ApprovalRequired as asked:
            store.decide(asked.action.action_id, Decision.APPROVE, decided_by="support-lead")
            tool(**order(key))

    return step


def holdpoint(lab, path):
    import holdpoint

    class Durable(holdpoint.SQLiteStore):
        """By default it does not sync its commits, and it has no setting for that."""

        def _connect(self):
            db = super()._connect()
            db.execute("PRAGMA synchronous = FULL")
            return db

    point = holdpoint.HoldPoint(store=Durable(path))
    tool = point.guard(kind="refund")(refund)

    def step(key):
        held = tool(**order(key))
        point.approve(held.id, actor="support-lead")

    return step


class _Refund(TypedDict):
    arguments: dict
    result: str


def langgraph(lab, url):
    from langgraph.graph import StateGraph
    from langgraph.types import Command, interrupt

    def ask_then_refund(state):
        approved = interrupt(state["arguments"])
        return {"result": approved and refund(**state["arguments"])}

    builder = StateGraph(_Refund).add_node(ask_then_refund).set_entry_point("ask_then_refund")
    graph = builder.compile(_checkpointer(lab, url))

    def step(key):
        # "exit" stores a checkpoint only when the graph pauses or ends.
        for given in ({"arguments": order(key)}, Command(resume=True)):
            graph.invoke(given, {"configurable": {"thread_id": key}}, durability="exit")

    return step


def _checkpointer(lab, url):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.sqlite import SqliteSaver
    from psycopg_pool import ConnectionPool

    if url.startswith("postgresql:"):
        pool = ConnectionPool(url, kwargs={"autocommit": True, "prepare_threshold": 0}, max_size=10)
        saver = PostgresSaver(lab.enter_context(pool))
    else:
        saver = lab.enter_context(SqliteSaver.from_conn_string(url))
    saver.setup()
    return saver
