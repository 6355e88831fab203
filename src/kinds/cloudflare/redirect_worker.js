export default {
  fetch(request, env) {
    const url = new URL(request.url);
    const host = url.hostname.replace(/\.$/, "");
    const rules = JSON.parse(env.REDIRECTS).filter((each) => each.from === host || each.from === host.replace(/^[^.]+/, "*"));
    if (rules.length === 0) return new Response("Not found", { status: 404 });
    const rule = rules.find(({ path = "" }) => `${url.pathname}/`.startsWith(`${path}/`));
    // The route for `/old` also takes `/older`, which is the app's.
    if (!rule) return fetch(request);
    const rest = url.pathname.slice(rule.path?.length ?? 0) + url.search;
    const location = rule.moved ? rule.to + rest : rule.to;
    // Without a limit, a browser would follow a permanent redirect even after it was taken back.
    const headers = { location, "cache-control": rule.moved ? "max-age=3600" : "no-store" };
    return new Response(null, { status: rule.status ?? (rule.moved ? 308 : 302), headers });
  },
};
