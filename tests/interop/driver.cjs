// Drives either major version of the official Node client; see client.py.
// CommonJS, because only `require` finds packages through NODE_PATH.

const { EventEmitter, once } = require("node:events");
const { createInterface } = require("node:readline");

const options = JSON.parse(process.argv[2]);
const modules = options.modern
  ? ["client", "client/stdio"]
  : ["index", "stdio", "sse", "streamableHttp", "auth-extensions"].map((name) => `sdk/client/${name}.js`);
const sdk = Object.assign({}, ...modules.map((name) => require(`@modelcontextprotocol/${name}`)));
const timeout = 300_000;

function transport() {
  const { url, token, oauth } = options;
  if (!url) {
    const [command, ...args] = options.command;
    return new sdk.StdioClientTransport({ command, args, env: process.env });
  }
  const Transport = url.includes("/sse") ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
  return new Transport(new URL(url), {
    requestInit: { headers: token ? { Authorization: `Bearer ${token}` } : {} },
    authProvider:
      oauth &&
      new sdk.ClientCredentialsProvider({
        clientId: oauth.id,
        clientSecret: oauth.secret,
        expectedIssuer: oauth.issuer,
        // With client credentials, version 1 ignores the scope that the 401 names.
        scope: options.modern ? undefined : "fs",
      }),
  });
}

async function main() {
  const events = new EventEmitter();
  let hasChanged = false;
  let asked, action, revision;
  const onChanged = () => {
    hasChanged = true;
    events.emit("changed");
  };
  const client = new sdk.Client(
    { name: "interop", version: "1.0.0" },
    {
      capabilities: { elicitation: { form: {} } },
      versionNegotiation: { mode: "auto" },
      listChanged: options.listen && { tools: { autoRefresh: false, debounceMs: 0, onChanged } },
    },
  );
  const elicitation = options.modern
    ? "elicitation/create"
    : require("@modelcontextprotocol/sdk/types.js").ElicitRequestSchema;
  client.setRequestHandler(elicitation, ({ params }) => {
    asked.push(params.message);
    return action === "accept" ? { action, content: {} } : { action };
  });

  const link = transport();
  if (!options.modern) {
    // Version 1 tells only its transport which revision was agreed.
    const tell = link.setProtocolVersion?.bind(link);
    link.setProtocolVersion = (agreed) => {
      revision = agreed;
      tell?.(agreed);
    };
  }
  await client.connect(link, { timeout });
  console.log(JSON.stringify(revision ?? client.getNegotiatedProtocolVersion()));

  const operations = {
    async tools() {
      return (await client.listTools(undefined, { timeout })).tools.map((tool) => tool.name);
    },
    async call(name, args, answer) {
      [asked, action] = [[], answer];
      const rest = options.modern ? [{ timeout }] : [undefined, { timeout }];
      return { result: await client.callTool({ name, arguments: args }, ...rest), asked };
    },
    async changed() {
      if (!hasChanged) await once(events, "changed", { signal: AbortSignal.timeout(timeout) });
      hasChanged = false;
      return true;
    },
  };
  for await (const line of createInterface({ input: process.stdin })) {
    const [operation, ...args] = JSON.parse(line);
    console.log(JSON.stringify(await operations[operation](...args)));
  }
  await client.close();
}

main();
