// A real OpenID provider on loopback. Whatever is typed as the login becomes the subject, and its
// address is LOGIN@example.com, but "twin-NAME" has the address of NAME.
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: "sayso", client_secret: "client-secret", redirect_uris: [process.argv[2]] }],
    claims: { email: ["email", "email_verified"] },
    pkce: { required: () => true },
    findAccount: (context, sub) => ({
      accountId: sub,
      claims: () => ({
        sub,
        email: `${sub.replace("twin-", "")}@example.com`,
        email_verified: ["silent", "quiet"].includes(sub) ? undefined : sub !== "unverified",
      }),
    }),
  });
  server.on("request", provider.callback());
  console.log(`issuer ${issuer}`);
});
