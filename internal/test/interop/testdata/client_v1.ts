// Carries out a job with version 1 of the official TypeScript SDK.
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { job, report, signIn, transportOptions } from "./job.ts";

const client = new Client({ name: "interop", version: "1" });
const newTransport = () => new StreamableHTTPClientTransport(new URL(job.url), transportOptions);

let transport = newTransport();
try {
  await client.connect(transport);
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
  const code = signIn.callback.get("code");
  if (!code) throw new Error(`the issuer answered ${signIn.callback}`);
  await transport.finishAuth(code);
  transport = newTransport();
  await client.connect(transport);
}
await report(client, transport.protocolVersion);
