// Runs a script's steps with either TypeScript client. differential/script_test.go describes a script and its transcript.
import type { CreateMessageResult, ElicitResult, ListRootsResult } from "@modelcontextprotocol/sdk/types.js";

export interface Step {
  client: string;
  method: "connect" | "tools/list" | "tools/call" | "resources/read" | "prompts/get" | "tasks/list";
  name: string;
  arguments?: Record<string, string>;
  answer?: ElicitResult;
  task?: "finish" | "cancel";
}

interface Script {
  url: string;
  era: "modern" | "legacy";
  key: string;
  runs: boolean;
  logLevel?: "info";
  steps: Step[][];
}

export interface Observation {
  progress: unknown[];
  logs: unknown[];
  questions: unknown[];
  task?: unknown;
  statuses: string[];
  result?: unknown;
  error?: { code?: unknown; message: string; data?: unknown };
}

export const script: Script = JSON.parse(process.argv[2]);

const blank = (): Observation => ({ progress: [], logs: [], questions: [], statuses: [] });

/** The application around one client: it answers the server's questions, and notes what arrives during a step. */
export class Host {
  readonly name: string;
  step?: Step;
  seen = blank();

  constructor(name: string) {
    this.name = name;
  }

  get bare(): boolean {
    return this.name === "bare";
  }

  get capabilities() {
    return this.bare ? {} : { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };
  }

  get transportOptions() {
    const headers: Record<string, string> = {};
    if (script.key) headers.Authorization = `Bearer ${script.key}`;
    if (script.runs) headers["Mcpgate-Run"] = `${process.pid}-${this.name}`;
    return { requestInit: { headers } };
  }

  elicit = ({ params }: { params?: unknown }): ElicitResult => {
    this.seen.questions.push(params);
    return this.step?.answer ?? { action: "cancel" };
  };

  sample = ({ params }: { params?: unknown }): CreateMessageResult => {
    this.seen.questions.push(params);
    return { role: "assistant", model: "scripted", content: { type: "text", text: `sampled by ${this.name}` } };
  };

  // Not noted, since a server may ask between steps.
  listRoots = (): ListRootsResult => ({ roots: [{ uri: `file:///roots/${this.name}` }] });

  log = ({ params }: { params?: unknown }): void => {
    if (script.logLevel) this.seen.logs.push(params);
  };

  onprogress = (progress: unknown): void => {
    this.seen.progress.push(progress);
  };

  // How often a task is seen working depends on timing.
  noteStatus(status: string): void {
    if (status !== "working" && status !== this.seen.statuses.at(-1)) this.seen.statuses.push(status);
  }
}

export interface Connection {
  perform(step: Step): Promise<unknown>;
  close(): Promise<void>;
}

export async function run(connect: (host: Host) => Promise<Connection>): Promise<void> {
  const clients = new Map<string, { host: Host; connection: Connection }>();

  async function observe(step: Step): Promise<Observation> {
    let client = clients.get(step.client);
    if (!client) {
      const host = new Host(step.client);
      client = { host, connection: await connect(host) };
      clients.set(step.client, client);
    }
    const seen = blank();
    client.host.step = step;
    client.host.seen = seen;
    try {
      seen.result = await client.connection.perform(step);
    } catch (error) {
      const { code, message, data } = error as NonNullable<Observation["error"]>;
      seen.error = { code, message, data };
    }
    return seen;
  }

  const transcript: Observation[] = [];
  for (const together of script.steps) transcript.push(...(await Promise.all(together.map(observe))));
  console.log(JSON.stringify(transcript));
  for (const { connection } of clients.values()) await connection.close();
}
