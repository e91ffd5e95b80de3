"""Messages and digests, to mock services on loopback."""

import asyncio
import email
import email.policy
import io
import logging
import re
import socket
import subprocess
import sys
import unicodedata
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import requests
from apprise import URLBase

from prmonitor._alerts.alert import Alert, Annotations
from prmonitor._cli.main import main
from prmonitor._errors import InputError
from prmonitor._events.batch import Segment
from prmonitor._events.time import DAY, HOUR
from prmonitor._notifiers.context import Context
from prmonitor._notifiers.notifications import AppriseNotifier
from prmonitor._pipeline.snapshot import Snapshot
from tests.support.core import T0, Core, make_config
from tests.support.examples import five_fruits, from_matrix, pairs
from tests.support.programs import free_port
from tests.support.receiver import receiver

SLACK = "https://hooks.slack.com/services/T00000000/B00000000/hunter2hunter2"
TEAMS = (
    "https://prod-1.westus.logic.azure.com:443/workflows/abc123/triggers/manual/paths/invoke"
    "?api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=hunter2"
)
DISCORD = "https://discord.com/api/webhooks/123456789/hunter2"
PAGERDUTY = "pagerduty://hunter2routing@hunter2token"
HOOK = "https://hooks.example.com/hunter2"
PAGE = "https://prmonitor.example.com"
MONDAY = T0 * 1000 + 4 * DAY  # 2026-01-05


@pytest.fixture(autouse=True)
def service(monkeypatch):
    """Every request goes to it instead, with the host that was meant at the start of its path."""
    send = requests.adapters.HTTPAdapter.send

    def diverted(adapter, request, **options):
        if (host := urlsplit(request.url).hostname) != "127.0.0.1":
            request.url = f"{mock.url}/{host}{request.path_url}"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", diverted)
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)
    with receiver() as mock:
        yield mock


@pytest.fixture
def whole_log(caplog):
    """What reaches the root logger. `caplog` also listens to loggers that have been cut off."""
    caplog.set_level(logging.DEBUG)
    logging.root.addHandler(handler := logging.StreamHandler(io.StringIO()))
    yield handler.stream.getvalue
    logging.root.removeHandler(handler)


def alert(incident, model="fruit", severity="warning", says=None, ended=None, **more):
    said = Annotations(0, 0, 0, 0, (0, 0), 0, None, "", says or f"{model} has trouble {incident}.")
    more["incident"] = incident
    one = Alert(Segment(model), "no_data", severity, "labels", 0, said, severity, **more)
    return one.ended(1, ended) if ended else one


class Sender:
    """One destination, on a clock that the test moves."""

    def __init__(self, service, url=HOOK, folder=None, **settings):
        self.service, self.folder = service, folder
        self.config = make_config({"notifications": [{"url": url, **settings}]})
        self.now, self.steady, self.periods = MONDAY + HOUR, 0, {}
        self.snapshot = Snapshot(self.config, {}, None, {}, (), (), backlog=False)
        self.restart()

    def restart(self):
        async def period(start, end):
            return self.periods[start, end]

        [self.notifier] = AppriseNotifier.configured(self.config)
        self.context = Context(lambda: self.snapshot, period, PAGE, self.folder)
        self.notifier.open(self.context)
        return self

    def sees(self, *alerts, backlog=False, seconds=10):
        """Returns the bodies of what is then sent."""
        firing = tuple(each for each in alerts if not each.outcome)
        ended = tuple(each for each in alerts if each.outcome)
        self.snapshot = replace(self.snapshot, firing=firing, resolved=ended, backlog=backlog)
        before = len(self.service.taken)

        async def steps():
            for _ in range(seconds):
                self.steady += 1
                await self.notifier.step(self.context, self.now, self.steady)

        asyncio.run(steps())
        return [each.body for each in self.service.taken[before:]]

    def titles(self, *alerts, **options):
        return [body["title"] for body in self.sees(*alerts, **options)]

    def pages(self, *alerts, **options):
        return [(b["event_action"], b["dedup_key"]) for b in self.sees(*alerts, **options)]

    def points(self):
        return [point.value for point in self.notifier.points()]


def test_one_message_when_it_opens_grows_graver_and_ends_across_restarts(service, tmp_path):
    sender, graver = Sender(service, folder=tmp_path), alert("a", severity="critical")
    [opened] = sender.sees(alert("a"))
    assert (opened["title"], opened["type"]) == ("Warning: fruit", "warning")
    assert opened["message"] == f"fruit has trouble a.\n{PAGE}/#incident=a"
    assert sender.restart().titles(alert("a", says="Its figures have changed.")) == []
    assert sender.titles(alert("a"), graver) == ["Now critical: fruit"]
    [file] = tmp_path.iterdir()
    assert file.name.startswith("prmonitor.db") and file.stat().st_mode & 0o777 == 0o600
    assert not re.search("hunter2|example|trouble", file.name + file.read_text())
    assert sender.restart().titles(alert("a"), graver.ended(1, "recovered")) == []
    over = alert("a", ended="recovered"), graver.ended(1, "recovered")
    [ended] = sender.restart().sees(*over)
    assert (ended["title"], ended["type"]) == ("Ended: fruit", "success")
    assert ended["message"].endswith(f"fruit has trouble a.\n{PAGE}/#incident=a")
    assert sender.restart().sees(*over) == []


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        ("worsened", "fell further"),
        ("settled", "now the baseline"),
        ("accepted", "accepted"),
        ("retired", "no longer seen"),
        ("reconfigured", "no longer watches"),
        ("withdrawn", "did not bear it out"),
    ],
)
def test_an_end_that_is_no_recovery_says_so(service, outcome, words):
    sender = Sender(service)
    sender.sees(alert("a"))
    [ended] = sender.sees(alert("a", ended=outcome))
    assert words in ended["message"] and ended["type"] == "info"


def test_an_incident_that_is_removed_ends_and_merged_ones_end_as_one(service):
    sender = Sender(service)
    assert len(sender.sees(alert("a"), alert("b"), alert("c", "gone"))) == 3
    left = alert("b", ended="recovered")  # an alert that had ended keeps its old incident
    assert sender.titles(alert("a"), alert("a", merged_from=("b",)), left) == ["Ended: gone"]
    assert sender.titles(alert("a", ended="recovered", merged_from=("b",)), left) == [
        "Ended: fruit"
    ]


def test_routes_by_model_and_severity_and_a_source_concerns_all(service):
    sender = Sender(service, models=["router", "fraud-*"], min_severity="critical")
    firing = [alert(model, model, "critical") for model in ("router2", "fraud-eu", "")]
    assert sender.titles(*firing, alert("r", "router")) == [
        "Critical: a source",
        "Critical: fraud-eu",
    ]
    assert sender.titles(*firing, alert("r", "router", "critical")) == ["Critical: router"]
    assert Sender(service).sees(alert("i", severity="info")) == []


def test_nothing_stale_comes_from_a_backlog_or_from_before_the_destination(service, tmp_path):
    sender, old = Sender(service, folder=tmp_path), alert("old", ended="recovered")
    assert sender.sees(old, alert("a"), backlog=True) == []
    assert sender.titles(old, alert("a", ended="recovered"), alert("b", "new")) == ["Warning: new"]


def test_what_is_unsent_is_retried_after_a_restart_as_it_then_stands(service, tmp_path, whole_log):
    sender, service.status = Sender(service, folder=tmp_path), 503
    assert sender.sees(alert("a"), alert("b", "brief"), seconds=40) == []
    assert sender.points() == [0, 0, 5]
    assert whole_log().count("cannot notify Webhook #1 (status 503)") == 1
    assert "hunter2" not in whole_log()
    service.status = 200
    titles = sender.restart().titles(alert("a"), alert("b", "brief", ended="recovered"))
    assert titles == ["Warning: fruit", "Opened and ended: brief"]
    assert sender.points() == [1, 2, 0]


def test_a_record_that_cannot_be_read_or_written_loses_no_message(service, tmp_path, caplog):
    sender = Sender(service, folder=tmp_path)
    sender.sees(alert("a"))
    [file] = tmp_path.iterdir()
    file.write_text("{")
    (tmp_path / f"{file.name}.new").mkdir()
    assert sender.restart().titles(alert("a")) == ["Warning: fruit"]
    assert (caplog.text.count("cannot read"), caplog.text.count("cannot save")) == (1, 1)


def test_a_storm_is_one_summary_even_if_it_takes_a_few_seconds(service):
    sender = Sender(service)
    storm = [alert(f"i{n}", f"m{n:02}") for n in range(49)] + [alert("z", "worst", "critical")]
    for size in range(1, 50, 6):
        assert sender.sees(*storm[:size], seconds=1) == []
    [summary] = sender.sees(*storm)
    assert (summary["title"], summary["type"]) == ("Incidents: 50 opened", "failure")
    assert summary["message"].startswith("Critical: worst has trouble z.\nWarning: m00")
    assert "And 40 more, of m09, m10" in summary["message"]
    assert sender.titles(*(each.ended(1, "recovered") for each in storm)) == ["Incidents: 50 ended"]


def test_a_slow_storm_is_summarised_once_a_minute_and_loses_nothing(service):
    sender, storm = Sender(service), [alert(f"i{n}") for n in range(46)]
    titles = [t for size in range(46) for t in sender.titles(*storm[: size + 1], seconds=5)]
    titles += sender.titles(*storm, seconds=60)
    assert titles[:10] == ["Warning: fruit"] * 10 and len(titles) <= 14
    assert sum(int(re.search(r"\d+", title)[0]) for title in titles[10:]) == 36


def test_pagerduty_is_resolved_by_key_and_never_paged_by_an_end(service, tmp_path):
    sender, service.status = Sender(service, PAGERDUTY, tmp_path), 202
    [page] = sender.sees(alert("a"))
    assert service.taken[0].path == "/events.pagerduty.com/v2/enqueue"
    assert (page["routing_key"], page["event_action"]) == ("hunter2routing", "trigger")
    assert page["payload"]["severity"] == "warning" and page["payload"]["source"]
    long = alert("a", severity="critical", says="long " * 500)
    [graver] = sender.sees(long)
    assert len(summary := graver["payload"]["summary"]) <= 1024 and summary.endswith("#incident=a")
    assert sender.pages(long, alert("b")) == [("trigger", "prmonitor-b-warning")]
    assert sender.restart().pages(alert("a", ended="settled", merged_from=("b",))) == [
        ("resolve", graver["dedup_key"]),
        ("resolve", page["dedup_key"]),
        ("resolve", "prmonitor-b-warning"),
    ]
    service.status = 500
    sender.sees(alert("brief"))
    service.status = 202
    assert sender.pages(alert("brief", ended="recovered"), seconds=70) == []


def test_the_page_of_a_storm_ends_with_its_last_incident(service):
    sender, storm = Sender(service, PAGERDUTY), [alert(name) for name in "abcde"]
    over = [each.ended(1, "recovered") for each in storm]
    [(action, key)] = sender.pages(*storm)
    assert action == "trigger" and sender.pages(*over[:3], *storm[3:]) == []
    assert sender.pages(*over) == [("resolve", key)]


@pytest.mark.parametrize(
    ("url", "resolving"),
    [
        (f"{PAGERDUTY}?action=trigger&dedup=mine", "resolve"),
        ("splunk://route@hunter2", "RECOVERY"),
        ("pagertree://int_hunter2", "resolve"),
        ("signl4://hunter2", "resolved"),
    ],
)
def test_other_on_call_urls_get_one_key_for_both_ends(service, url, resolving):
    sender, service.status = Sender(service, url), 201 if "signl4" in url else 200
    [opened], [ended] = sender.sees(alert("a")), sender.sees(alert("a", ended="accepted"))
    assert "prmonitor-a-warning" in {*map(str, opened.values())} & {*map(str, ended.values())}
    assert resolving in ended.values() and resolving not in opened.values()


@pytest.mark.parametrize("settings", [{"send_resolved": False}, {"url": f"spike://{'a' * 32}"}])
def test_some_destinations_hear_no_ends(service, settings):
    sender = Sender(service, **settings)
    assert len(sender.sees(alert("a"))) == 1
    assert sender.sees(alert("a", ended="recovered")) == []


NAMES = "@channel <!here> @everyone <@U1> <at>Al</at> [a](b) *b* _i_ `c` ~s~ <b> snake_case"


def slack_text(body):
    [attachment] = body["attachments"]
    return f"{attachment['title']}\n{attachment['text']}"


def teams_text(body):
    [card] = body["attachments"]
    assert body["type"] == "message" and card["content"]["type"] == "AdaptiveCard"
    assert card["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert "entities" not in card["content"]["msteams"]
    return "\n".join(block["text"] for block in card["content"]["body"])


@pytest.mark.parametrize(
    ("url", "path", "text_of"),
    [
        (SLACK, SLACK.removeprefix("https:/"), slack_text),
        (TEAMS, "/prod-1.westus.logic.azure.com/workflows/abc123/triggers/manual/", teams_text),
        (DISCORD, DISCORD.removeprefix("https:/"), lambda body: body["content"]),
        (f"{HOOK}/a%2Fb?to=x%26y&to=z", "/hooks.example.com/hunter2/a%2Fb?to=x%26y&to=z", str),
    ],
    ids=["slack", "teams", "discord", "webhook"],
)
def test_a_pasted_url_works_and_names_stay_text(service, url, path, text_of):
    [body] = Sender(service, url).sees(alert("a", NAMES, says=f"{NAMES}\n# forged"))
    assert service.taken[0].path.startswith(path)
    text = text_of(body)
    assert f"{PAGE}/#incident=a" in text and "snake_case" in text and "\n# forged" not in text
    assert not re.search(r"[@<>*`~]|\]\(b|_i_", text)
    assert unicodedata.normalize("NFKC", text).count(NAMES) == 2


def test_email():
    with receiver(mail=True) as server:
        url = f"mailto://{server.address}?from=ml@example.com&to=team@example.com"
        [notifier] = AppriseNotifier.configured(make_config({"notifications": url}))
        assert notifier.test() is None
    mail = email.message_from_bytes(server.taken[0], policy=email.policy.default)
    assert (mail["To"], mail["Subject"]) == ("team@example.com", "A test from prmonitor")
    assert "Incidents will be sent here." in mail.get_body().get_content()


def test_only_the_named_replica_sends(service):
    async def runs(host):
        sender = Sender(service, only_on=host)
        looked = []
        context = sender.context._replace(snapshot=lambda: looked.append(1) or sender.snapshot)
        task = asyncio.create_task(sender.notifier.run(context))
        await asyncio.sleep(0)
        assert not task.done()
        return bool(looked)

    assert asyncio.run(runs(socket.gethostname())) and not asyncio.run(runs("another-replica"))


def period(*events, alerts=(), **config):
    snapshot = Core({"windows": ["7d"], **config}).send([*events]).snapshot()
    return replace(snapshot, firing=(), resolved=tuple(alerts))


def test_a_digest_compares_with_the_period_before_and_is_sent_once(service, tmp_path):
    sender = Sender(service, folder=tmp_path, digest="weekly", models=["f*", "gone"])
    good = from_matrix(["apple", "lemon"], [[95, 5], [0, 100]], model="fruit")
    sender.periods = {
        (MONDAY - 7 * DAY, MONDAY): period(*good, *pairs("a", "a", model="gone")),
        (MONDAY, MONDAY + 7 * DAY): period(
            *pairs("a", "a", model="fine"),
            *five_fruits(),
            *pairs("a", "b", model="unwanted"),
            alerts=[alert("a", ended="recovered"), alert("b", "unwanted", ended="recovered")],
        ),
    }
    assert sender.sees() == []
    sender.now += 6 * DAY
    assert sender.restart().sees() == []
    sender.now, service.status = sender.now + DAY, 500
    assert sender.sees() == []
    service.status = 200
    [digest] = sender.restart().sees()
    assert digest["title"] == "Weekly digest: 2026-01-05 to 2026-01-11 (UTC)"
    assert digest["message"].splitlines() == [
        "fruit: label coverage is 100.0% of 900 predictions (before: 100.0%).",
        "• recall of apple is 0.50 (before: 0.95)",
        "• precision of grape is 0.82 (before: none)",
        "• precision of orange is 0.82 (before: none)",
        "• Ended incident: fruit has trouble a.",
        "fine: label coverage is 100.0% of 1 predictions.",
        "• No error is known.",
        "• No incidents.",
        "gone: no events.",
        "• No incidents.",
        f"{PAGE}/",
    ]
    assert sender.restart().sees() == []


def test_a_daily_digest_marks_estimates_and_follows_a_new_version(service):
    def day(version, unlabelled):
        labelled = from_matrix(["a", "b"], [[150, 50], [0, 200]], version=version)
        rest = [{"prediction": each["prediction"], "version": version} for each in labelled]
        return period(*labelled, *rest * unlabelled, unlabelled="keep")

    sender, end = Sender(service, digest="daily"), MONDAY + 30 * DAY
    sender.sees()
    sender.now = end + HOUR  # after a long stop
    sender.periods = {(end - DAY, end): day("2", 3), (end - 2 * DAY, end - DAY): day("1", 0)}
    [digest] = sender.sees()
    assert digest["title"] == "Daily digest: 2026-02-03 (UTC)"
    assert digest["message"].splitlines()[:2] == [
        "default: label coverage is 25.0% of 1,600 predictions (before: 100.0%).",
        "• recall of a in default (version 2) is an estimated 0.75 "
        "(before: 0.75 in default (version 1))",
    ]


def test_a_digest_says_what_is_a_judges_view_and_which_models_assume_labels(service):
    judged = [
        {"model": "llm", "id": at, "prediction": "a", "judge": j} for at, j in enumerate("ab")
    ]
    day = period(
        *judged,
        *pairs("a", "a", model="router", id=9),
        events={"fields": {"judge": "judge"}},
        models={"router": {"join": {"assume_correct": True}}},
    )
    sender = Sender(service, digest="daily")
    sender.sees()
    sender.now = MONDAY + 30 * DAY + HOUR
    sender.periods = {(MONDAY + n * DAY, MONDAY + (n + 1) * DAY): day for n in (28, 29)}
    [digest] = sender.sees()
    assert "• precision of a is 0.50 in the judge's view (before:" in digest["message"]
    assert "llm: label coverage is 0.0% of 2 predictions (before" in digest["message"]
    assert "router: label coverage is 100.0% of 1 predictions, counting" in digest["message"]


def test_a_digest_that_cannot_be_made_holds_up_no_incident(service, caplog):
    sender = Sender(service, digest="daily")
    sender.sees()
    sender.now += DAY
    assert sender.titles(alert("a")) == ["Warning: fruit"]
    assert caplog.text.count("cannot make the digest") == 1
    with pytest.raises(InputError, match=r"notifications\[0\]: a digest would page"):
        Sender(service, PAGERDUTY, digest="daily")


def test_check_tests_each_destination(service, tmp_path, capsys):
    config = tmp_path / "prmonitor.yaml"
    config.write_text(f"notifications: ['{SLACK}', '{PAGERDUTY}']")
    assert (main(["check", "-c", str(config)]), service.taken) == (0, [])
    assert main(["check", "-c", str(config), "--notify"]) == 0
    assert [each.body.get("event_action") for each in service.taken] == [None, "trigger", "resolve"]
    closed = f"http://127.0.0.1:{free_port()}/hunter2"
    assert main(["check", "-c", str(config), "--notify", closed, "--notify", SLACK]) == 1
    assert len(service.taken) == 6
    assert main(["check", "--notify", f"http://me:p%40ss@{service.address}"]) == 0
    assert service.taken[-1].headers["Authorization"] == "Basic bWU6cEBzcw=="
    service.status = 302
    assert main(["check", "--notify", f"{service.url}/hunter2"]) == 1
    shown = "".join(capsys.readouterr())
    assert "Sent a test message to Slack #1." in shown and "hunter2" not in shown
    assert "Webhook #3: the connection failed." in shown and "Webhook #1: status 302." in shown


@pytest.mark.parametrize(
    "url", ["", "hunter2", "nosuch://hunter2", "slack://hunter2", "http://a:hunter2/", "https://"]
)
def test_a_bad_url_is_refused_and_not_shown(url, capsys, whole_log):
    assert main(["check", "--notify", url]) == 2
    shown = "".join(capsys.readouterr())
    assert "--notify: Apprise cannot use this URL" in shown
    assert "hunter2" not in shown + whole_log()


def test_check_needs_something_to_check(capsys):
    assert main(["check"]) == main(["check", "--notify"]) == 2
    assert "--notify: give a URL" in capsys.readouterr().err


def test_apprise_is_not_imported_without_a_destination():
    code = (
        "import sys, prmonitor._cli.run, prmonitor._cli.check; assert 'apprise' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_digest_needs_the_history():
    with pytest.raises(InputError, match="digest is made from the history"):
        make_config({"history": False, "notifications": [{"url": "json://x", "digest": "daily"}]})


def test_the_daemon_counts_while_a_destination_hangs_and_repeats_nothing(daemon, service):
    monitor = daemon(
        {"alerts": {"floor": 0.7, "step": "1s"}, "log": {"level": "debug"}}, state=True
    )
    command = [*monitor.command(), "--notify", f"{service.url}/hunter2"]
    monitor.command = lambda: command
    service.answering.clear()
    monitor.start().post(five_fruits(timestamp="2026-01-05T09:00:00Z"))
    monitor.wait_for(service.asked.is_set)
    monitor.post(pairs("a", "a", model="other"))
    monitor.scrape_at(901)
    [incident] = monitor.get("/api/v1/alerts")["incidents"]
    service.answering.set()
    seen = monitor.scrape_when(lambda seen: seen.value("notifications_sent_total") == 1)
    assert seen.value("notification_up", destination="Webhook #1") == 1
    assert monitor.stop() == 0
    fixed = pairs("apple", "apple", model="fruit", count=900, timestamp="2026-01-05T09:01:00Z")
    monitor.start().post(fixed)
    monitor.wait_for(lambda: service.taken[1:])
    opened, ended = (each.body for each in service.taken)
    assert (opened["title"], ended["title"]) == ("Critical: fruit", "Ended: fruit")
    assert opened["message"] == f"{incident['message']}\n{monitor.url}/#incident={incident['id']}"
    assert "hunter2" not in monitor.log + seen.text
