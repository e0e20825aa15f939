// Answers each line of standard input with arguments for a tool's schema: see rest/request_test.go.
import { createInterface } from "node:readline";
import { generateSync, type JsonSchema } from "json-schema-faker";

interface Order {
  schema: JsonSchema;
  set: "required" | "all" | "awkward";
  seed: number;
  failures: number;
}

const strings = [
  "a b+c",
  "a&admin=true",
  "50%25 or %zz",
  "a/b?c#d",
  "a,b;c=d|e.f",
  `"it's" \\ <b>`,
  "héllo, 世界 🙂",
  "one\r\ntwo",
  "{id}[0]",
  " padded ",
  "null",
  "007",
  "",
];
const integers = ["0", "-1", "2147483647", "9007199254740993"];
const decimals = ["0.1000000000000000055511", "-1.5e-7", "1E+21", "2.0"];

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

// Keywords that most of those values would not meet.
const narrowing = /^(enum|const|pattern|(min|max)Length|m..imum|exclusive.*|multipleOf|...Of|\$ref)$/;

function awkward(value: unknown, schema: object, turn: number): unknown {
  if (Object.keys(schema).some((keyword) => narrowing.test(keyword))) {
    return value;
  }
  const { type, format } = schema as { type?: string; format?: string };
  const types = [type].flat();
  if (typeof value === "string" && types.includes("string") && !format) {
    return strings[turn % strings.length];
  }
  if (typeof value !== "number" || format === "int32") {
    return value;
  }
  const numbers = types.includes("number") ? decimals : integers;
  return rawJSON(numbers[turn % numbers.length]);
}

// A file's schema says only in words that it takes one of text and base64.
function isFile(schema: object): boolean {
  const { properties } = schema as { properties?: object };
  return !!properties && "base64" in properties && "media_type" in properties;
}

function generate({ schema, set, seed, failures }: Order): unknown {
  let turn = seed;
  // Some schemas cannot be met with every optional member, and some with none.
  const wanted = set === "required" ? 0 : 1;
  return generateSync(schema, {
    seed,
    optionalsProbability: failures < 10 ? wanted : 7 / failures,
    fillProperties: false,
    maxDepth: 12,
    maxItems: 3,
    formats: { byte: () => "AP8=" },
    outputTransform(value, own) {
      if (typeof own !== "object") {
        return value;
      }
      if (isFile(own)) {
        return { filename: "a b.bin", base64: "AP8NCi0t" };
      }
      turn = (turn * 48271) % 2147483647;
      return set === "awkward" ? awkward(value, own, turn) : value;
    },
  });
}

for await (const line of createInterface({ input: process.stdin })) {
  try {
    console.log(JSON.stringify({ arguments: generate(JSON.parse(line)) }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
