"""`match_classes`: answers in free text become the classes that they name, or misses."""

import re

import pytest

from prmonitor._errors import InputError
from prmonitor._events.answers import UNMATCHED, Matcher, unmatched
from prmonitor._views.input_warnings import CONFIG, signs
from tests.decode.reading import decoder, messages, read
from tests.support.core import NOW, Core, make_config
from tests.support.files import as_csv, backtest, command, report, save
from tests.support.programs import ROOT

TEAMS = "billing,support,tech_support"
MATCH = {"match_classes": True}


@pytest.mark.parametrize(
    ("classes", "answer", "expected"),
    [
        (TEAMS, "BILLING", "billing"),
        (TEAMS, "Billing. Yes, _billing_!", "billing"),
        (TEAMS, "TechSupport", "tech_support"),
        (TEAMS, "ｔｅｃｈ-support", "tech_support"),
        (TEAMS, "support, and not tech support", None),
        (TEAMS, "unsupported", None),
        (TEAMS, "<support>billing</support>", "billing"),
        (TEAMS, "<billing>", "billing"),
        (TEAMS, '```json\n{"why": "see\\nbilling", "support": null}\n```', "billing"),
        (TEAMS, "{billing}", "billing"),
        (TEAMS, '{"a":' * 5000 + "}", None),
        ("TechSupport,other", "tech support", "TechSupport"),
        ("spam,not spam", "Not-Spam.", "not spam"),
        ("spam,ham", '{"spam": false}', None),
        ("credit card,card fee", "credit card fee", None),
        ("notable,dull", "I am not able to say", None),
        ("R&D,sales", "R&amp;D", "R&D"),
        ("dont_know,D", "I’d say I don't know", "dont_know"),
        ("0,1", '{"label": 1, "confidence": 0.93}', "1"),
        ("true,false", '{"spam": true}', "true"),
        ("1,2,12", "12.", "12"),
        ("-1,0,1", "Sentiment: -1", "-1"),
        ("C,C++,C#", "It is c++.", "C++"),
        ("C,C++,C#", "It is C.", "C"),
        ("👍,👎", "I say 👍!", "👍"),
        ("US,us", "us", "us"),
        ("US,us", "Us.", None),
        ("満足,不満足", "これは不満足です。", "不満足"),
        ("账单,退款", '{"c": "\\u8d26\\u5355"}', "账单"),
        ("パン,ご飯", "パンダです", None),
        ("パン,ご飯", "答えはパンです", "パン"),
        ("결제,환불", "결제입니다", "결제"),
        ("счёт,возврат", "Это СЧЁТ.", "счёт"),
        ("iade,straße", "İADE", "iade"),
        ("iade,straße", "STRASSE", "straße"),
        ("बिल,अन्य", "यह बिल है", "बिल"),
        ("बिल,अन्य", "यह बिल्ली है", None),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_answer_is_the_one_class_that_it_names(classes, answer, expected):
    assert Matcher(classes.split(","), {}).match(answer) == expected


def test_the_manuals_answers():
    page = (ROOT / "docs" / "events.md").read_text().partition("### Free text")[2]
    config = make_config(re.search("```yaml\n(.*?)```", page, re.S)[1])
    rows = re.findall(r"^\| `(.+)` \| (?:`(\w+)`|a miss) \|", page.partition("###")[0], re.M)
    matcher = Matcher(config.classes, config.events.aliases)
    assert len(rows) == 7
    assert [(answer, matcher.match(answer) or "") for answer, _ in rows] == rows


def test_each_model_has_its_own_classes():
    models = {"a": {"classes": ["cat", "dog"]}, "b": {"classes": ["hot dog"]}}
    events = [{"model": model, "prediction": "Hot dog!", "label": "Dog"} for model in "abc"]
    long = [{"model": model, "prediction": "well " * 500 + "cat", "label": "Dog"} for model in "ac"]
    result = read(MATCH, *events, *long, models=models)
    assert result.predictions == ["dog", "hot dog", "Hot dog!", "cat"]
    assert (set(result.labels), result.reasons) == ({"Dog"}, [(4, "name_too_long")])


def test_objects_and_lists_are_answers_and_their_text_goes_no_further():
    events = [{"prediction": {"team": "Billing"}}, {"prediction": ["support!", "a secret"]}]
    result = read(MATCH, *events, classes=TEAMS.split(","), unlabelled="keep")
    assert result.predictions == ["billing", "support", "[]"]
    assert "a secret" not in result.batch.classes


def test_a_miss_waits_for_its_label_and_lowers_only_recall():
    core = Core({"events": MATCH, "classes": ["billing", "support"], "join": True})
    core.send([{"id": 1, "prediction": "Billing."}, {"id": 2, "prediction": "Who knows?"}])
    core.send([{"id": at, "label": "billing"} for at in (1, 2)])
    found = core.classes()
    assert (core.rejects, set(found)) == ([], {"billing", "support"})
    assert (found["billing"]["precision"], found["billing"]["recall"]) == (1, 0.5)


def test_the_tally_is_bounded_and_keeps_an_answer_that_becomes_common():
    reader = decoder(MATCH, classes=["billing"])
    for part in range(30):
        answers = [f"noise {part} {at} {'x' * 500}" for at in range(90)] + ["No idea"] * (part // 2)
        reader.decode(messages(*({"prediction": a, "label": "billing"} for a in answers)), NOW)
        assert len(unmatched(reader.seen)) <= 200
    assert (reader.seen[UNMATCHED], max(map(len, reader.seen)) < 100) == (2700 + 210, True)
    [(answer, events)] = unmatched(reader.seen).most_common(1)
    assert answer == "No idea" and 210 - 2910 / 100 <= events <= 210
    [sign] = signs(Core().snapshot(), reader.seen, CONFIG)
    assert "'No idea' (at least" in sign.text(trusted=True)
    assert "No idea" not in sign.message + sign.text(trusted=False)


@pytest.fixture
def answers(tmp_path):
    rows = [("**Billing**", "billing", 5), ("It is tech support.", "tech_support", 3)]
    rows += [("No idea", "billing", 2), ("billing or support", "support", 1)]
    keys = "prediction", "label", "count"
    return save(tmp_path, as_csv([dict(zip(keys, row, strict=True), time=2e9) for row in rows]))


def test_reports_count_the_misses_and_list_them(answers):
    result = report(answers, "--match-classes", "--classes", TEAMS)
    assert result.counts == {"billing": (5, 5, 7), "tech_support": (3, 3, 3), "support": (0, 0, 1)}
    [warning] = result.json["warnings"]
    assert warning.startswith("3 of 11 answers")
    assert warning.endswith("'No idea' (2), 'billing or support' (1)")
    replayed = backtest(answers, "--match-classes", "--classes", TEAMS, "--reference", answers)
    assert replayed.json["warnings"] == [warning]


def test_free_text_without_the_key_names_it(answers, tmp_path):
    assert "free text; give --match-classes" in report(answers).error
    assert "--match-classes" in report(answers, "--classes", TEAMS).err
    config = save(tmp_path, "{}", "config.yaml")
    assert "`match_classes: true`" in command("check", "-c", config, answers).err
    assert "--match-classes" in report(save(tmp_path, "prediction,label\nCat,cat\nDog,dog")).error


def test_classes_with_long_names_are_not_taken_for_free_text(tmp_path):
    rows = "terrier,terrier\nYorkshire terrier,terrier\nsoft coated wheaten terrier,terrier\n"
    rows += "fox terrier,terrier\nDandie Dinmont long terrier,pug\n"
    assert report(save(tmp_path, f"prediction,label\n{rows}")).json["warnings"] == []


def test_it_needs_classes(answers):
    assert "--classes A,B" in report(answers, "--match-classes").error
    table = {"name": "t", "url": "sqlite://", "table": "t", "cursor": "id", **MATCH}
    with pytest.raises(InputError, match="match_classes needs the classes"):
        make_config({"sql": [table]})
    with pytest.raises(InputError, match="multilabel cannot"):
        make_config({"classes": ["a"], "events": {"multilabel": True, **MATCH}})


def test_the_daemon_lists_misses_and_raises_no_gauge(daemon):
    monitor = daemon({"events": MATCH, "classes": ["billing"]}).start()
    monitor.post([{"prediction": text, "label": "billing"} for text in ("Billing!", "No idea")])
    [warning] = monitor.wait_for(lambda: monitor.get("/api/v1/rejects")["warnings"])
    assert warning["kind"] == "unmatched" and "'No idea' (1)" in warning["message"]
    scrape = monitor.scrape()
    assert scrape.total("input_warnings") == 0 and "No idea" not in scrape.text + monitor.log
