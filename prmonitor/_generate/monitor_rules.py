"""Rules about prmonitor itself: what it cannot raise an alert for, or has no rule for."""

from collections.abc import Iterator

from prmonitor._config.schema import Config
from prmonitor._events.time import MINUTE
from prmonitor._generate.promql import DEPLOYMENT, REPLICA, AlertingRule, Scope


def monitor_rules(config: Config, scope: Scope) -> Iterator[AlertingRule]:
    """A rule for a feature that is off finds no series, so one file suits most configs."""
    yield from _liveness(scope)
    yield from _kafka(scope)
    yield from _losses(scope)
    yield from _upkeep(scope)


def _liveness(scope: Scope) -> Iterator[AlertingRule]:
    yield AlertingRule(
        "PrmonitorDown",
        f"absent({scope.metric('build_info')})",
        "No prmonitor is being scraped.",
        "No replica has answered a scrape for 5 minutes, so no model is watched.",
        "critical",
        5 * MINUTE,
    )
    yield AlertingRule(
        "PrmonitorReplicaDown",
        f"max by ({REPLICA}) ({scope.select('up')}) == 0\n"
        f"and on ({REPLICA}) {scope.last('build_info', within='1d')}\n"
        f"and on () {scope.last('build_info')}",
        "A prmonitor replica is not answering.",
        "Scrapes of {{ $labels.instance }} have failed for 15 minutes.",
        lasting=15 * MINUTE,
    )


def _kafka(scope: Scope) -> Iterator[AlertingRule]:
    yield AlertingRule(
        "PrmonitorTopicMissing",
        f"min by ({DEPLOYMENT}, topic) ({scope.last('kafka_partitions')}) == 0",
        "A configured topic cannot be found.",
        "prmonitor has seen no partition of {{ $labels.topic }} for 15 minutes.",
        lasting=15 * MINUTE,
    )
    # Minima, because the lag of a busy and healthy consumer is a sawtooth.
    lag = f"sum by ({REPLICA}, topic) (min_over_time({scope.metric('kafka_consumer_lag')}[10m]"
    yield AlertingRule(
        "PrmonitorLagGrowing",
        f"max by ({DEPLOYMENT}, topic) (\n  {lag}))\n  - {lag} offset 10m))\n) > 1000",
        "prmonitor is falling behind.",
        'The lag on {{ $labels.topic }} grows by {{ printf "%.0f" $value }} messages every 10 '
        "minutes.",
        lasting=15 * MINUTE,
    )
    yield AlertingRule(
        "PrmonitorStuckInBacklog",
        f"max by ({DEPLOYMENT}) ({scope.last('backlog')}) == 1",
        "prmonitor has not caught up.",
        "A replica has been reading a backlog for 30 minutes. It raises and resolves no alert "
        "until it is done.",
        lasting=30 * MINUTE,
    )


def _losses(scope: Scope) -> Iterator[AlertingRule]:
    misread = scope.last("input_warnings", 'kind!="limit"')  # which the next rule tells of
    yield AlertingRule(
        "PrmonitorInputMisread",
        f"max by ({DEPLOYMENT}, kind) ({misread}) > 0",
        "The input may not mean what prmonitor takes it to.",
        "The input has shown the sign {{ $labels.kind }} for 15 minutes. /api/v1/rejects says "
        "what to change.",
        lasting=15 * MINUTE,
    )
    yield AlertingRule(
        "PrmonitorLimitReached",
        _grew(scope, "limit_exceeded_total", "limit"),
        "A limit is keeping data out.",
        "Within the last hour, limits.{{ $labels.limit }} left no room for something new.",
    )
    yield AlertingRule(
        "PrmonitorEventsSetAside",
        _grew(scope, "events_rejected_total", "reason", 'reason="internal"'),
        "An event showed a fault in prmonitor.",
        "Within the last hour, events were set aside uncounted. /api/v1/rejects shows them.",
    )
    yield AlertingRule(
        "PrmonitorOffsetsSkipped",
        _grew(scope, "kafka_skipped_offsets_total", "topic"),
        "Kafka deleted messages before they were read.",
        "Within the last hour, prmonitor found a gap in {{ $labels.topic }}. Its counts lack "
        "those messages.",
    )


def _grew(scope: Scope, counter: str, label: str, *matchers: str) -> str:
    """In the last hour.

    `increase` misses what is counted at start, before the first scrape. The counter is saved, and
    may come back under another `instance`, so that case is judged over the whole deployment.
    """
    most = f"max by ({DEPLOYMENT}, {label})"
    now = f"{most} ({scope.last(counter, *matchers)})"
    return (
        f"{most} (increase({scope.metric(counter, *matchers)}[1h])) > 0\n"
        f"or {now} > 0\n"
        f"unless {now}\n"
        f"<= {most} (last_over_time({scope.metric(counter, *matchers)}[1d] offset 1h))"
    )


def _upkeep(scope: Scope) -> Iterator[AlertingRule]:
    yield AlertingRule(
        "PrmonitorStateWritesFailing",
        f"min by ({DEPLOYMENT}) ({scope.last('state_healthy')}) == 0",
        "prmonitor cannot save its state.",
        "A replica's writes to its state file have failed for 5 minutes.",
        lasting=5 * MINUTE,
    )
    yield AlertingRule(
        "PrmonitorReloadFailed",
        f"min by ({DEPLOYMENT}) ({scope.last('config_last_reload_successful')}) == 0",
        "prmonitor refused its new config.",
        "A replica still runs on its old config, and may not start with the new one.",
        lasting=5 * MINUTE,
    )
    yield AlertingRule(
        "PrmonitorAlertmanagerDeliveryFailing",
        f"min by ({DEPLOYMENT}, url) ({scope.last('alertmanager_up')}) == 0",
        "prmonitor cannot deliver alerts.",
        "Deliveries to {{ $labels.url }} have failed for 10 minutes.",
        lasting=10 * MINUTE,
    )
