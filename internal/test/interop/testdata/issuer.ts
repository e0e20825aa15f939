// Runs oidc-provider with its own login and consent pages, which take any name. Usage: issuer.ts PORT ISSUER [CONSOLE_CALLBACK]
import Provider, { type Configuration } from "oidc-provider";

const [port, issuer, callback] = process.argv.slice(2);

const forConsole: Configuration = {
  clients: [{ client_id: "console", redirect_uris: [callback], token_endpoint_auth_method: "none" }],
  claims: { email: ["email"], groups: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, groups: [`team-${sub}`] }) }),
};

new Provider(issuer, {
  ...(callback ? forConsole : {}),
  scopes: ["openid", "offline_access", "tools"],
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "tools", accessTokenFormat: "jwt" }),
    },
  },
}).listen(Number(port), "127.0.0.1");
