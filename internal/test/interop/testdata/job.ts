// What the two TypeScript clients share. client/job_test.go describes a job and its report.
import type { OAuthClientInformationMixed, OAuthTokens } from "@modelcontextprotocol/sdk/shared/auth.js";

export interface Job {
  url: string;
  era: "modern" | "legacy";
  key?: string;
  browser?: string;
  document?: string;
  client?: OAuthClientInformationMixed;
  calls: { name: string; arguments: Record<string, unknown> }[];
}

export const job: Job = JSON.parse(process.argv[2]);

/** Keeps one sign-in in memory, and sends the test's browser to the authorization page. */
export class SignIn {
  readonly redirectUrl = "http://127.0.0.1/callback"; // The browser stops short of it.
  readonly clientMetadata = { client_name: "interop", redirect_uris: [this.redirectUrl], token_endpoint_auth_method: "none" };
  readonly clientMetadataUrl = job.document;
  callback = new URLSearchParams();
  #client = job.client;
  #tokens?: OAuthTokens;
  #verifier = "";

  clientInformation = () => this.#client;
  tokens = () => this.#tokens;
  codeVerifier = () => this.#verifier;

  saveClientInformation(client: OAuthClientInformationMixed): void {
    this.#client = client;
  }

  saveTokens(tokens: OAuthTokens): void {
    this.#tokens = tokens;
  }

  invalidateCredentials(): void {
    this.#tokens = undefined;
  }

  saveCodeVerifier(verifier: string): void {
    this.#verifier = verifier;
  }

  async redirectToAuthorization(page: URL): Promise<void> {
    if (!job.browser) throw new Error("the job has neither a key nor a browser");
    const reply = await fetch(job.browser, { method: "POST", body: page.href });
    this.callback = new URL(await reply.text()).searchParams;
  }
}

export const signIn = new SignIn();

export const transportOptions = job.key ? { requestInit: { headers: { Authorization: `Bearer ${job.key}` } } } : { authProvider: signIn };

interface Session {
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(call: Job["calls"][number]): Promise<unknown>;
  close(): Promise<void>;
}

export async function report(session: Session, revision: string | undefined): Promise<void> {
  const { tools } = await session.listTools();
  const results: unknown[] = [];
  for (const call of job.calls) results.push(await session.callTool(call));
  console.log(JSON.stringify({ revision, tools, results }));
  await session.close();
}
