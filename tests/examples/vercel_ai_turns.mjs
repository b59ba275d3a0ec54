// Plays the turns in its argument against the example's client, and prints what ran and was heard.
import { generateText, stepCountIs } from "ai";
import { z } from "zod";
import { gated } from "./sayso.mjs";
import { scripted } from "./scripted_model.mjs";

const { turns, ...options } = JSON.parse(process.argv[2]);
const ran = [];
const pay = gated(
  { id: "run" },
  {
    name: "pay",
    inputSchema: z.object({
      amount: z.number().transform((dollars) => dollars * 100),
      fails: z.boolean().default(false),
    }),
    execute: (input) => {
      ran.push(input.amount);
      if (input.fails) throw new Error("The bank hung up.");
      return "Paid.";
    },
    ...options,
  },
);
const model = scripted(turns.map((turn) => turn.map((input) => ["pay", input])));
const { text } = await generateText({ model, tools: { pay }, prompt: "Pay.", stopWhen: stepCountIs(9) });
console.log(JSON.stringify({ ran, heard: text.split("\n") }));
