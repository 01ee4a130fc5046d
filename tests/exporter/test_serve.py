def test_two_exporters_cannot_share_a_state_directory(user):
    first = user.serve()
    error = user.fails("serve", "--web.listen-address", "127.0.0.1:0")
    assert f"Another gputally is using {user.state_dir}" in error
    assert first.scrape().value("collector_up", collector="state") == 1
    assert first.stop() == 0
