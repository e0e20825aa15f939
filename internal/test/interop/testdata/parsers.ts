// Reads a JSON list of texts, and prints for each the hosts that Node's two URL parsers find in it.
import { json } from "node:stream/consumers";
import { parse } from "node:url";

function hosts(text: string): string[] {
  const url = text.includes("//") ? text : `https://${text}`;
  const found = [URL.parse(url, "https://docs.acme.com/")?.hostname];
  try {
    found.push(parse(url, false, true).hostname ?? undefined);
  } catch {
    // It finds no host.
  }
  return found.filter((host): host is string => Boolean(host));
}

console.log(JSON.stringify(((await json(process.stdin)) as string[]).map(hosts)));
