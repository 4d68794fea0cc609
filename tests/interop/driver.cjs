// Drives either major version of the official Node client; see client.py.
// CommonJS, because only `require` finds packages through NODE_PATH.

const { execFileSync } = require("node:child_process");
const { EventEmitter, once } = require("node:events");
const { createInterface } = require("node:readline");

const options = JSON.parse(process.argv[2]);
const modules = options.modern
  ? ["client", "client/stdio"]
  : ["index", "auth", "stdio", "sse", "streamableHttp", "auth-extensions"].map((name) => `sdk/client/${name}.js`);
const sdk = Object.assign({}, ...modules.map((name) => require(`@modelcontextprotocol/${name}`)));
const timeout = 300_000;

// Keeps what a sign-in needs, and the query with which the browser came back.
function browserProvider() {
  const redirectUrl = "http://127.0.0.1/callback";
  const provider = {
    redirectUrl,
    clientMetadata: { client_name: `node ${process.pid}`, redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    redirectToAuthorization(url) {
      const callback = execFileSync("python3", [`${__dirname}/browser.py`, url], { encoding: "utf8" });
      provider.answer = new URL(callback).searchParams;
    },
  };
  for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
    let saved;
    provider[name] = () => saved;
    provider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => (saved = value);
  }
  return provider;
}

function credentialsProvider({ id, secret, issuer }) {
  return new sdk.ClientCredentialsProvider({
    clientId: id,
    clientSecret: secret,
    expectedIssuer: issuer,
    // With client credentials, version 1 ignores the scope that the 401 names.
    scope: options.modern ? undefined : "fs",
  });
}

const authProvider = options.browser ? browserProvider() : options.oauth && credentialsProvider(options.oauth);

function transport() {
  const { url, token } = options;
  if (!url) {
    const [command, ...args] = options.command;
    return new sdk.StdioClientTransport({ command, args, env: process.env });
  }
  const Transport = url.includes("/sse") ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
  return new Transport(new URL(url), {
    requestInit: { headers: token ? { Authorization: `Bearer ${token}` } : {} },
    authProvider,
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

  let link;
  // A request that sent the user to the issuer fails, and its sender must finish that and try again.
  async function signedIn(request) {
    try {
      return await request();
    } catch (error) {
      if (!authProvider?.answer) throw error;
      if (authProvider.answer.has("error")) throw new Error(authProvider.answer.toString());
      await link.finishAuth(options.modern ? authProvider.answer : authProvider.answer.get("code"));
      authProvider.answer = undefined;
      return await request();
    }
  }

  await signedIn(async () => {
    if (link) await client.close();
    link = transport();
    if (!options.modern) {
      // Version 1 tells only its transport which revision was agreed.
      const tell = link.setProtocolVersion?.bind(link);
      link.setProtocolVersion = (agreed) => {
        revision = agreed;
        tell?.(agreed);
      };
    }
    await client.connect(link, { timeout });
  });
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
    console.log(JSON.stringify(await signedIn(() => operations[operation](...args))));
  }
  await client.close();
}

main();
