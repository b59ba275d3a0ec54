// A support agent on the Vercel AI SDK, whose refunds wait for a person.
//
//   npm install ai@6 zod@4
//   SAYSO_URL=http://127.0.0.1:8420 SAYSO_TOKEN=... node agent.mjs
import { generateText, stepCountIs } from "ai";
import { z } from "zod";
import { gated } from "./sayso.mjs";
import { scripted } from "./scripted_model.mjs";

const run = { id: process.argv[2] ?? "ticket-88213" };
const issue_refund = gated(run, {
  name: "issue_refund",
  description: "Refund an order.",
  summary: "Refund ${amount} on order {order_id}",
  secret: ["pin"],
  inputSchema: z.object({
    order_id: z.string(),
    amount: z.number().refine((amount) => amount <= 340, "It is more than the order cost."),
    pin: z.string(),
  }),
  execute: async ({ order_id, amount, pin }) => {
    console.log(`Refunding ${amount} on ${order_id}, with a PIN of ${pin.length} digits`);
    return "Refunded.";
  },
});

const { text } = await generateText({
  // Put your own model here.
  model: scripted([[["issue_refund", { order_id: "88213", amount: 340, pin: "731904" }]]]),
  tools: { issue_refund },
  prompt: "Order 88213 arrived damaged. My PIN is 731904.",
  stopWhen: stepCountIs(5),
});
console.log(text);
