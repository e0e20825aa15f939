// Runs a script with version 1 of the official TypeScript SDK, which has the tasks of 2025-11-25.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
  LoggingMessageNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { run, type Step, script } from "./steps.ts";

await run(async (host) => {
  const client = new Client({ name: "interop", version: "1" }, { capabilities: host.capabilities });
  if (!host.bare) {
    client.setRequestHandler(ElicitRequestSchema, host.elicit);
    client.setRequestHandler(CreateMessageRequestSchema, host.sample);
    client.setRequestHandler(ListRootsRequestSchema, host.listRoots);
  }
  client.setNotificationHandler(LoggingMessageNotificationSchema, host.log);
  const transport = new StreamableHTTPClientTransport(new URL(script.url), host.transportOptions);
  await client.connect(transport);
  if (script.logLevel) await client.setLoggingLevel(script.logLevel);

  async function callAsTask(step: Step): Promise<unknown> {
    const { tasks } = client.experimental;
    await client.listTools(); // It asks for a task only of a tool that is listed with them.
    for await (const message of tasks.callToolStream({ name: step.name, arguments: step.arguments })) {
      switch (message.type) {
        case "taskCreated":
          host.seen.task = message.task;
          if (step.task === "cancel") host.noteStatus((await tasks.cancelTask(message.task.taskId)).status);
          break;
        case "taskStatus":
          host.noteStatus(message.task.status);
          if (message.task.status === "cancelled") return {};
          break;
        case "result":
          return message.result;
        case "error":
          throw message.error;
      }
    }
  }

  return {
    async perform(step) {
      const params = { name: step.name, arguments: step.arguments };
      switch (step.method) {
        case "connect":
          return {
            revision: transport.protocolVersion,
            serverInfo: client.getServerVersion(),
            capabilities: client.getServerCapabilities(),
            instructions: client.getInstructions(),
          };
        case "tools/list":
          return client.listTools();
        case "tools/call":
          return step.task ? callAsTask(step) : client.callTool(params, undefined, { onprogress: host.onprogress });
        case "resources/read":
          return client.readResource({ uri: step.name });
        case "prompts/get":
          return client.getPrompt(params);
        case "tasks/list":
          return client.experimental.tasks.listTasks();
      }
    },
    async close() {
      await transport.terminateSession();
      await client.close();
    },
  };
});
