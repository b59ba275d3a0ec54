import { MockLanguageModelV3 } from "ai/test";

// Needs no key. It makes each turn's calls, and then repeats what they returned, a line for each.
export function scripted(turns) {
  return new MockLanguageModelV3({
    async doGenerate({ prompt }) {
      const answers = prompt.filter(({ role }) => role === "tool");
      const calls = turns[answers.length]?.map(([toolName, input], n) => ({
        type: "tool-call",
        toolCallId: `call_${answers.length}_${n}`,
        toolName,
        input: JSON.stringify(input),
      }));
      const heard = answers.flatMap(({ content }) => content.map(({ output }) => output.value));
      return {
        content: calls ?? [{ type: "text", text: heard.join("\n") }],
        finishReason: { unified: calls ? "tool-calls" : "stop" },
        usage: { inputTokens: {}, outputTokens: {} },
        warnings: [],
      };
    },
  });
}
