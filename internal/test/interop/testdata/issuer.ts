// Runs oidc-provider with its own login and consent pages, which take any name. Usage: issuer.ts PORT ISSUER
import Provider from "oidc-provider";

const [port, issuer] = process.argv.slice(2);

new Provider(issuer, {
  scopes: ["openid", "offline_access", "tools"],
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "tools", accessTokenFormat: "jwt" }),
    },
  },
}).listen(Number(port), "127.0.0.1");
