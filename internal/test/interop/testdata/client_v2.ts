// Carries out a job with version 2 of the official TypeScript SDK.
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { job, report, signIn, transportOptions } from "./job.ts";

const mode = job.era === "modern" ? "auto" : "legacy";
const client = new Client({ name: "interop", version: "1" }, { versionNegotiation: { mode } });
const newTransport = () => new StreamableHTTPClientTransport(new URL(job.url), transportOptions);

const first = newTransport();
try {
  await client.connect(first);
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
  await first.finishAuth(signIn.callback);
  await client.connect(newTransport());
}
await report(client, client.getNegotiatedProtocolVersion());
