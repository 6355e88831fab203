export default {
  fetch(request, env) {
    const url = new URL(request.url);
    const host = url.hostname.replace(/\.$/, "");
    const rule = JSON.parse(env.REDIRECTS).find((each) => each.from === host);
    if (!rule) return new Response("Not found", { status: 404 });
    const location = rule.moved ? rule.to + url.pathname + url.search : rule.to;
    // Without a limit, a browser would follow a permanent redirect even after it was taken back.
    const headers = { location, "cache-control": rule.moved ? "max-age=3600" : "no-store" };
    return new Response(null, { status: rule.moved ? 308 : 302, headers });
  },
};
