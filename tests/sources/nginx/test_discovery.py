from gputally.sources.nginx.discovery import unwatched_nginx
from tests.rigs.nginx import Nginx


def test_check_names_the_logs_of_a_running_nginx_in_a_setting_that_works(user, tmp_path):
    logs = [tmp_path / "logs/a, b.log", tmp_path / "logs/llm.log"]
    (tmp_path / "logs").mkdir()
    server = f"error_log {tmp_path}/logs/error.log; access_log '{logs[0]}';"
    nginx = user.enter_context(Nginx(tmp_path / "nginx", access_log=logs[1], server=server))
    procfs = tmp_path / "proc"  # without other tests' servers
    procfs.mkdir()
    user.configure(host={"procfs": procfs})
    assert "nginx: no access log is configured" in user.succeeds("check", "nginx").stdout

    (procfs / str(nginx.pid)).symlink_to(f"/proc/{nginx.pid}")
    setting = f'nginx: ["{logs[0]}", "{logs[1]}"]'
    assert f"add `{setting}` to the configuration" in user.succeeds("check", "nginx").stdout

    user.config_file.write_text(f"{user.config_file.read_text()}{setting}\n")
    output = user.succeeds("check", "nginx").stdout
    assert [f"ok      log {log}:" in output for log in logs] == [True, True]


def test_another_users_nginx_gets_the_usual_path(tmp_path):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/comm").write_text("nginx\n")
    assert '`nginx: ["/var/log/nginx/access.log"]`' in unwatched_nginx(tmp_path).fix
