// What stands behind a Worker's KV and R2 bindings. workerd turns each call of a binding into an HTTP
// request to a service, and each store gets a service of its own that runs this module.
const values = new Map();
const SIZE = "cf-r2-metadata-size";

async function kv(request) {
  const key = new URL(request.url).pathname;
  if (request.method === "PUT") {
    values.set(key, await request.arrayBuffer());
    return new Response();
  }
  return values.has(key) ? new Response(values.get(key)) : new Response(null, { status: 404 });
}

function describe(name, bytes) {
  return JSON.stringify({ name, version: "1", size: bytes.byteLength, etag: "0", uploaded: 0 });
}

async function r2(request) {
  if (request.method === "PUT") {
    const body = await request.arrayBuffer();
    const size = Number(request.headers.get(SIZE));
    const { object } = JSON.parse(new TextDecoder().decode(body.slice(0, size)));
    values.set(object, body.slice(size));
    return new Response(describe(object, values.get(object)));
  }
  const { object } = JSON.parse(request.headers.get("cf-r2-request"));
  if (!values.has(object)) {
    const error = JSON.stringify({ version: 1, v4code: 10007, message: "The specified key does not exist." });
    return new Response(null, { status: 404, headers: { "cf-r2-error": error } });
  }
  const metadata = new TextEncoder().encode(describe(object, values.get(object)));
  const body = await new Blob([metadata, values.get(object)]).arrayBuffer();
  return new Response(body, { headers: { [SIZE]: String(metadata.byteLength) } });
}

export default { fetch: (request, env) => (env.TYPE === "kv_namespace" ? kv(request) : r2(request)) };
