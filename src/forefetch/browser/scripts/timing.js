// The experiment: puts this browser in a group, and reports how long each page took.
(() => {
  // Only Chromium follows a rule with a tag, from the version that brought RegExp.escape.
  const follows = RegExp.escape && navigator.userAgent.includes("Chrome/");
  if (!follows || !HTMLScriptElement.supports("speculationrules")) return;
  const share = $SHARE;
  let draw;
  try {
    draw = localStorage.getItem("forefetch") ?? Math.floor(Math.random() * 1e4);
    localStorage.setItem("forefetch", draw);
  } catch {
    return; // a browser that cannot remember its group is in neither
  }
  const group = draw < Math.round(share * 1e4) ? $CONTROL_GROUP : "rules";
  document.documentElement.dataset.forefetch = group; // each rule matches only under its groups

  const measure = () => {
    const [visit] = performance.getEntriesByType("navigation");
    if (!visit || visit.type === "back_forward" || document.wasDiscarded || self !== top) return;
    const start = visit.activationStart || 0;
    const changes = performance.getEntriesByType("visibility-state");
    // A prerendered page begins hidden; any other that has been hidden was not waited for.
    if (document.hidden || changes.some((at) => at.name === "hidden" && at.startTime >= start)) return;
    const since = (time) => Math.round(Math.max(time - start, 0));
    const url = encodeURIComponent(location.pathname);
    const prefetched = +(start > 0 || visit.deliveryType === "navigational-prefetch");
    const echo = visit.serverTiming?.findLast(({ name }) => name === "forefetch");
    const tier = prefetched ? (echo?.description ?? $ONLY_TIER) : "none";
    let paint, sent;
    const paints = new PerformanceObserver((list) => (paint = list.getEntries().pop()));
    paints.observe({ type: "largest-contentful-paint", buffered: true });
    const send = () => {
      if (sent) return;
      sent = true;
      paint = paints.takeRecords().pop() ?? paint;
      const times = `ttfb=${since(visit.responseStart)}` + (paint ? `&lcp=${since(paint.startTime)}` : "");
      const options = { cache: "no-store", keepalive: true, credentials: "omit", referrerPolicy: "no-referrer" };
      const query = `?group=${group}&${times}&prefetched=${prefetched}&share=${share}&url=${url}`;
      fetch($TIMING_PATH + query + (tier && `&tier=${tier}`), options).catch(() => {});
    };
    // The largest paint is final at the first input.
    for (const event of ["click", "keydown", "visibilitychange", "pagehide"]) addEventListener(event, send, true);
    // A browser that is closed or killed fires none of those.
    const sendLater = () => setTimeout(send, 3000);
    if (document.readyState === "complete") sendLater();
    else addEventListener("load", sendLater);
  };
  if (document.prerendering) document.addEventListener("prerenderingchange", measure, { once: true });
  else measure();
})();
