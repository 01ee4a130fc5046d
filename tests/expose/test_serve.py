from tests.rigs import nvml


def test_two_exporters_cannot_share_a_state_directory(user):
    first = user.serve()
    error = user.fails("serve", "--web.listen-address", "127.0.0.1:0")
    assert f"Another gputally is using {user.state_dir}" in error
    assert first.scrape().value("collector_up", collector="state") == 1
    assert first.stop() == 0


def test_with_nothing_to_watch_it_starts_and_says_so_in_a_line_each(user):
    exporter = user.serve()
    exporter.wait_until(lambda: "status page at" in exporter.output and "gpu: " in exporter.output)
    for words in ("gpu: no GPU found", "llm: no LLM server", "nginx: no access log"):
        assert exporter.output.count(words) == 1
    assert {sample.labels["collector"] for sample in exporter.scrape().samples("collector_up")} == {
        "host",
        "state",
    }


def test_an_ignored_card_has_no_series(user):
    user.configure(gpus={"ignore": ["intel", nvml.uuid(1)[:12].upper() + "*"]})
    scrape = user.serve(env=nvml.simulated(gpus=3)).scrape_until(lambda scrape: scrape.total("gpu_up"))
    assert [sample.labels["gpu"] for sample in scrape.samples("gpu_up")] == ["0", "2"]
    assert nvml.uuid(1) not in scrape.text
