// Runs oidc-provider as a company's: see provider.go. Usage: company.ts PORT ISSUER SECRET DIRECTORY CALLBACK
// Its defaults already register no client, give opaque access tokens, and keep the claims of a scope for UserInfo.
import assert from "node:assert";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Provider from "oidc-provider";

const [port, issuer, secret, directory, callback] = process.argv.slice(2);

const provider = new Provider(issuer, {
  clients: [
    { client_id: "mcpgate", client_secret: secret, redirect_uris: [callback], grant_types: ["authorization_code", "refresh_token"] },
  ],
  claims: { email: ["email"], groups: ["groups"] },
  rotateRefreshToken: true,
  findAccount(_, login) {
    const file = join(directory, login);
    if (!existsSync(file)) return undefined;
    const groups: string[] = JSON.parse(readFileSync(file, "utf8"));
    return { accountId: login, claims: () => ({ sub: login, email: `${login}@example.com`, groups }) };
  },
});

// The tests would show less if a later version's defaults were more generous.
provider.on("grant.success", (ctx) => {
  const tokens = ctx.body as { access_token: string; id_token: string };
  assert.doesNotMatch(tokens.access_token, /\./);
  assert.doesNotMatch(Buffer.from(tokens.id_token.split(".")[1], "base64url").toString(), /"(email|groups)"/);
});

provider.listen(Number(port), "127.0.0.1");
