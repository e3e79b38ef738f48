"""Telling a webhook what has changed among the alerts."""

import json
import logging
import time
import urllib.request

from vendsight.server.alerts.finding import find_alerts
from vendsight.server.store.facts import read_fact, write_fact
from vendsight.server.store.home import Home

log = logging.getLogger(__name__)

_CLAIM_SECONDS = 30  # for which one replica has the news to itself


def notify(home: Home) -> None:
    """Post what has begun, grown or ended since the last post. After a crash it is posted again, never dropped."""
    if not home.settings.webhook:
        return
    now = {
        f"{alert.kind} {alert.subject}": {key: getattr(alert, key) for key in ("kind", "subject", "text", "number")}
        for alert in find_alerts(home)
    }
    with home.database.write() as connection:
        told = read_fact(connection, "alerts")
        firing = [item for key, item in now.items() if key not in told or item["number"] != told[key].get("number", 0)]
        resolved = [item for key, item in told.items() if key not in now]
        is_claimed = abs(time.time() - read_fact(connection, "posting").get("since", 0)) < _CLAIM_SECONDS
        if is_claimed or not (firing or resolved):
            return
        write_fact(connection, "posting", {"since": time.time()})
    lines = [item["text"] for item in firing] + [f"Resolved: {item['text']}" for item in resolved]
    # Chat services show `text`, and would take angle brackets in a device's name for a link or a mention.
    text = "\n".join(lines[:30]).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"text": text, "firing": firing, "resolved": resolved}).encode()
    request = urllib.request.Request(
        home.settings.webhook.get_secret_value(), body, {"Content-Type": "application/json"}
    )
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except OSError as error:
        log.warning("The webhook failed, and will be tried again: %s", error)
        now = told
    with home.database.write() as connection:
        write_fact(connection, "alerts", now)
        write_fact(connection, "posting", {})
