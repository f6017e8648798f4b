import json

from _flyte_elastic import messages as m


def lines(testdata, name):
    return [json.loads(line) for line in (testdata / "shim" / f"{name}.jsonl").read_text().splitlines()]


def test_events_are_written_as_the_supervisor_reads_them(testdata):
    saving = m.Saving(able=True, held=True, passed=4, saved=True, failed=True)
    events = [
        m.Attach(7, m.Launcher(2, 3, 8, 1), "10.0.0.1", "master:23456", "none"),
        m.Unfit("an unknown torch"),
        m.Ready("no Python source"),
        m.Started([m.Process(8, "/tmp/error.json", "/logs/stderr.log")]),
        m.Failing(),
        m.Ended([0, -9]),
        m.Cold("the task sets HF_HOME"),
        m.RankState(
            1,
            8,
            9,
            61,
            {"0": 12},
            "broadcast",
            True,
            True,
            saving,
            True,
            True,
            m.Steps(2, 5, 6, 1, 3, 0.5, "memory", 4, 5),
            "no space left",
            m.Sizing(2, "Lightning", 3, "a stream", 6, 4, "{}", True, 5, 60),
            "an iterable",
            ["click"],
            ["/tmp"],
            "0a1b2c3d",
            ["/tmp/torchinductor"],
        ),
    ]
    assert [json.loads(event.line()) for event in events] == lines(testdata, "events")
    assert list(map(type, events)) == m.Event.__subclasses__()


def test_commands_are_read(testdata):
    seat = m.Seat(generation=2, index=1, workers=3, first_rank=8, ranks=24, host="10.0.0.1", port=4242, batches="{}")
    expected = [m.Command(do, seat if do == m.Do.START else None, int(do == m.Do.RETURN)) for do in m.Do]
    assert list(map(m.Command.read, lines(testdata, "commands"))) == expected


def test_requests_are_read(testdata):
    expected = [m.Request(), m.Request(m.Save(True, 5)), m.Request(stacks=True), m.Request(stop=m.Stop(8, gently=True))]
    assert list(map(m.Request.read, lines(testdata, "requests"))) == expected
