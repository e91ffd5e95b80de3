"""That the page runs in Firefox too, driven through WebDriver BiDi."""

import asyncio
import json
import os
import socket
import subprocess

import aiohttp
import pytest

from tests.support.examples import five_fruits
from tests.support.programs import free_port, program, wait_for

# Its remote agent turns off updates and telemetry. This keeps the rest from the network too.
OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.enabled": False,
    "app.normandy.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
READ = """(async () => {
  const shown = async (selector, text) => {
    while (!document.querySelector(selector)?.textContent.includes(text)) {
      await new Promise((go) => setTimeout(go, 50));
    }
  };
  await shown("#scores", "melon");
  document.querySelector('#drift a[href*="melon"]').click();
  await shown("#history h2", "melon");
  document.querySelector('[data-act="propose"]').click();
  document.querySelector('[data-act="accept"]').click();
  await shown(".gravest", "accepted");
  return document.querySelector("main").innerText;
})()"""


async def visit(port, url):
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(f"ws://127.0.0.1:{port}/session") as ws,
    ):

        async def call(method, **params):
            await ws.send_json({"id": 1, "method": method, "params": params})
            answer = await ws.receive_json(timeout=60)
            assert answer["type"] == "success", answer
            return answer["result"]

        await call("session.new", capabilities={})
        tab = (await call("browsingContext.create", type="tab"))["context"]
        await call("browsingContext.navigate", context=tab, url=url, wait="complete")
        read = await call(
            "script.evaluate", expression=READ, target={"context": tab}, awaitPromise=True
        )
        return read["result"]["value"]


@pytest.mark.slow
def test_the_live_page_follows_a_link_and_accepts_an_incident(daemon, tmp_path):
    firefox, port = program("firefox-esr", "firefox"), free_port()
    server = daemon({"alerts": {"no_data": {"after": "1s"}}}).start()
    server.post(five_fruits())
    (tmp_path / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(value)});\n' for name, value in OFFLINE.items())
    )
    command = [firefox, "--headless", "--profile", tmp_path, "--remote-debugging-port", str(port)]
    local = {"HOME": str(tmp_path), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with subprocess.Popen(command, env=os.environ | local) as process:
        try:
            wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)
            server.wait_for(server.alerts)
            text = asyncio.run(visit(port, server.url))
        finally:
            process.terminate()
    assert "fruit: no events are arriving" in text and "History of melon" in text
    assert server.alerts() == []
