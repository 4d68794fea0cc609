// An OAuth issuer that gives JWTs for the resource that a client asks for. Clients register
// themselves and sign a user in, or use the client credentials below.

const { generateKeyPairSync } = require("node:crypto");
const { createServer } = require("node:http");
const { Provider } = require("oidc-provider");

const scopes = ["fs", "git", "shell", "web", "memory"].flatMap((name) => [name, `${name}:read`]);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const knownClients = new Set();

// The user lets a new client use only git, and later allows whatever it asks for.
async function consent(provider, request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const asked = params.scope.split(" ");
  // By name, since some clients register again for a step up.
  const { clientName } = await provider.Client.find(params.client_id);
  const allowed = knownClients.has(clientName) ? asked : ["git"];
  knownClients.add(clientName);

  const grant = new provider.Grant({ accountId: "user", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, allowed.join(" "));
  const refused = asked.filter((scope) => !allowed.includes(scope));
  if (refused.length) grant.rejectResourceScope(params.resource, refused.join(" "));
  const result = { login: { accountId: "user" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    jwks: { keys: [key] },
    scopes: ["openid", "offline_access", ...scopes],
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    clients: [
      {
        client_id: "agent",
        client_secret: "secret",
        grant_types: ["client_credentials"],
        redirect_uris: [],
        response_types: [],
      },
    ],
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_context, audience) => ({
          audience,
          scope: scopes.join(" "),
          accessTokenFormat: "jwt",
        }),
      },
    },
  });
  const serve = provider.callback();
  server.on("request", (request, response) =>
    request.url.startsWith("/interaction/") ? consent(provider, request, response) : serve(request, response),
  );
  console.log(`Issuer: ${issuer}`);
});
