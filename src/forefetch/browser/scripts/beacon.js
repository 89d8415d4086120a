// A page shown from a prefetch makes no request, so this tells the access log that it was seen.
(() => {
  const report = () => {
    const [visit] = performance.getEntriesByType("navigation");
    if (!(visit?.deliveryType === "navigational-prefetch" || visit?.activationStart > 0)) return;
    const named = $WITH_QUERY || !location.search;
    const url = named ? `url=${encodeURIComponent(location.pathname + location.search)}&` : "";
    const ttfb = Math.round(Math.max(visit.responseStart - (visit.activationStart || 0), 0));
    let rtt = "", sent;
    const send = () => {
      const options = { cache: "no-store", keepalive: true, credentials: "omit" };
      sent ??= fetch($USED_PATH + `?${url}ttfb=${ttfb}${rtt}`, options).catch(() => {});
    };
    // A rule file takes the server no time, so its wait is the network's.
    new PerformanceObserver((list) => {
      const files = list.getEntries().filter(({ name }) => name.includes($RULES_FOLDER));
      const asked = files.find((file) => file.transferSize);
      if (asked) rtt = `&rtt=${Math.round(asked.responseStart - asked.requestStart)}`;
      if (files.length) send();
    }).observe({ type: "resource", buffered: true });
    setTimeout(send, 1000);
    for (const event of ["visibilitychange", "pagehide"]) addEventListener(event, send, true);
  };
  if (document.prerendering) document.addEventListener("prerenderingchange", report, { once: true });
  else report();
})();
