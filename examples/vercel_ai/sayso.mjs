import { jsonSchema } from "ai";

async function api(path, body) {
  const headers = { authorization: `Bearer ${process.env.SAYSO_TOKEN}` };
  const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  const reply = await fetch(`${process.env.SAYSO_URL}/api/v1${path}`, options);
  if (!reply.ok) throw new Error(`sayso answered ${reply.status}: ${await reply.text()}`);
  return reply.json();
}

const turns = new WeakMap(); // The calls of one model reply share their `messages`.
export function gated(run, { inputSchema, execute, wait = 300, ...spec }) {
  const tool = { ...spec, schema: inputSchema.toJSONSchema({ io: "input" }), runner: "caller" };
  const mayHaveRun = (error) => ({ ending: "may_have_run", error: String(error) });
  async function attempt(input, options) {
    const checked = await inputSchema.safeParseAsync(input); // A reviewer may have edited it.
    if (!checked.success) return { ending: "failed", error: checked.error.message };
    return { ending: "succeeded", result: await execute(checked.data, options) };
  }
  async function propose(input, options) {
    await inputSchema.parseAsync(input);
    const { toolCallId: call_id, messages } = options;
    if (!turns.has(messages)) turns.set(messages, crypto.randomUUID());
    const turn = turns.get(messages);
    const call = { run, tool, call_id, turn, arguments: input, conversation: { messages } };
    const path = `/actions/${(await api("/actions", { call })).id}`;
    const [executor, until] = [crypto.randomUUID(), Date.now() + wait * 1000];
    do {
      await api(`${path}/wait?timeout=${Math.min(wait, 30)}`);
      const { action, run_with } = await api(`${path}/claim`, { executor, lease: 600 });
      const ending = run_with && (await attempt(run_with, options).catch(mayHaveRun));
      if (ending) await api(`${path}/finish`, { executor, ...ending });
      if (ending || action.settled) break;
      await new Promise((resolve) => setTimeout(resolve, 500));
    } while (Date.now() < until);
    return (await api(`${path}/collect`, {})).message;
  }
  return { description: tool.description, inputSchema: jsonSchema(tool.schema), execute: propose };
}
