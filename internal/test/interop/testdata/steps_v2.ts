// Runs a script with version 2 of the official TypeScript SDK, which has the tasks of 2026-07-28.
import { Client, LOG_LEVEL_META_KEY, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { run, type Step, script } from "./steps.ts";

await run(async (host) => {
  const tasks = new TasksClientExtension();
  const client = new Client(
    { name: "interop", version: "1" },
    {
      capabilities: host.capabilities,
      versionNegotiation: { mode: script.era === "modern" ? "auto" : "legacy" },
      extensions: script.era === "modern" && !host.bare ? [tasks] : [],
    },
  );
  if (!host.bare) {
    client.setRequestHandler("elicitation/create", host.elicit);
    client.setRequestHandler("sampling/createMessage", host.sample);
    client.setRequestHandler("roots/list", host.listRoots);
  }
  client.setNotificationHandler("notifications/message", host.log);
  const transport = new StreamableHTTPClientTransport(new URL(script.url), host.transportOptions);
  await client.connect(transport);
  const revision = client.getNegotiatedProtocolVersion();
  const modern = revision === "2026-07-28";
  if (script.logLevel && !modern) await client.setLoggingLevel(script.logLevel);
  const _meta = script.logLevel && modern ? { [LOG_LEVEL_META_KEY]: script.logLevel } : undefined;

  async function callAsTask(step: Step): Promise<unknown> {
    const outcome = await tasks.callTool({ name: step.name, arguments: step.arguments });
    if (outcome.kind === "result") return outcome.result;
    const { taskId } = outcome.task;
    host.seen.task = outcome.task;
    if (step.task === "cancel") await tasks.cancel(taskId);
    const ended = await tasks.waitFor(taskId, {
      async onUpdate(task) {
        host.noteStatus(task.status);
        if (task.status !== "input_required") return;
        const answers = Object.entries(task.inputRequests).map(([key, question]) => [key, host.elicit(question)]);
        await tasks.update(taskId, Object.fromEntries(answers));
      },
    });
    if (ended.status === "failed") throw ended.error;
    return ended.status === "completed" ? ended.result : {};
  }

  return {
    async perform(step) {
      const params = { name: step.name, arguments: step.arguments, _meta };
      switch (step.method) {
        case "connect":
          return {
            revision,
            serverInfo: client.getServerVersion(),
            capabilities: client.getServerCapabilities(),
            instructions: client.getInstructions(),
          };
        case "tools/list":
          return client.listTools();
        case "tools/call":
          return step.task && modern ? callAsTask(step) : client.callTool(params, { onprogress: host.onprogress });
        case "resources/read":
          return client.readResource({ uri: step.name });
        case "prompts/get":
          return client.getPrompt(params);
      }
    },
    async close() {
      await transport.terminateSession();
      await client.close();
    },
  };
});
