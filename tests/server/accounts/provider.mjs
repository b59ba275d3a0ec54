// A real OpenID provider on loopback. Whatever is typed as the login becomes the subject, and its
// address is LOGIN@example.com, but "twin-NAME" has the address of NAME.
// Given a file, it serves one tenant, and puts the claims that the file holds into the ID token.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const [callback, file] = process.argv.slice(2);
const path = file ? "/our-tenant/v2.0" : "";
const usual = (sub) => ({
  email: `${sub.replace("twin-", "")}@example.com`,
  email_verified: ["silent", "quiet"].includes(sub) ? undefined : sub !== "unverified",
  groups: ["staff"],
});

const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}${path}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: "sayso", client_secret: "client-secret", redirect_uris: [callback] }],
    claims: {
      openid: ["sub", "hd", "xms_edov", "tid", "hasgroups", "roles"],
      email: ["email", "email_verified"],
      profile: ["oid"],
      groups: ["groups"],
    },
    conformIdTokenClaims: !file,
    pkce: { required: () => true },
    findAccount: (context, sub) => ({
      accountId: sub,
      claims: () => ({ sub, ...(file ? JSON.parse(readFileSync(file)) : usual(sub)) }),
    }),
  });
  const answer = provider.callback();
  server.on("request", (request, response) => {
    request.originalUrl = request.url;
    request.url = request.url.slice(path.length);
    answer(request, response);
  });
  console.log(`issuer ${issuer}`);
});
