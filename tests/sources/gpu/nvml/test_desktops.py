"""Idle desktops, with the process tables that real ones have published."""

import pytest

from gputally.series.gpus import OWNER_ALLOCATED, OWNER_USED
from tests.rigs.gpu_ledger import user

# Each process's name, its kind as the simulated driver has it, and its MiB; then the card's MiB in use.
GNOME = "gnome-shell g 392, nautilus b 54, Xwayland g 9, gnome-text-editor b 84, ptyxis b 60, firefox g 216"
TABLES = {
    "GNOME": (GNOME, 908),
    "KDE": ("kwin_wayland g 20, firefox g 331, plasmashell g 104, konsole g 55", 947),
    "remote desktop": ("Xorg g 4, gnome-remote-desktop-daemon c 157", 161),
    "MPS without clients": ("nvidia-cuda-mps-server c 29", 29),
    "names that no list has": ("newshell g 392, files b 54, editor b 84, browser g 216", 908),
}


def settings(table, in_use, job=""):
    rows = list(enumerate((row.split() for row in table.split(", ")), 100))
    return {
        "procs": ",".join(f"0:{pid}:{mib}:{kind}" for pid, (_, kind, mib) in rows) + job,
        "names": ",".join(f"{pid}:/usr/bin/{name}" for pid, (name, _, _) in rows) + ",7:/usr/bin/python3",
        "hidden": f"0:{in_use - sum(int(mib) for _, (_, _, mib) in rows)}",
    }


@pytest.mark.parametrize("name", TABLES)
def test_an_idle_desktop_is_free_until_a_small_job_starts_beside_it(host, name):
    host = host(**settings(*TABLES[name]))
    host.holders = {7: user("ann")}
    host.run(10)
    assert host.totals() == (10, 0, 0, 0)
    host.driver.set(**settings(*TABLES[name], job=",0:7:100"))
    host.run(10)
    assert host.owners(OWNER_ALLOCATED) == {"ann": 10}


@pytest.mark.parametrize(
    ("procs", "names", "util", "held"),
    [
        ("0:7:100:b", "", 0, True),
        ("0:1:50:g,0:7:400:b", "", 0, True),
        ("0:1:50:g,0:7:400:b", "7:/opt/chrome --type=gpu-process", 0, False),
        ("0:1:50:g:0,0:7:100:b", "", 90, True),
        ("0:7:30000", "7:Xorg", 0, True),
        ("0:7:29", "7:nvidia-cuda-mps-server", 30, True),
        ("0:1:50:g,1:7:1", "", 0, False),
    ],
    ids=[
        *("draws and computes, with no desktop", "draws and computes, and has a CUDA context's size"),
        *(
            "a browser",
            "small but busy",
            "a job under a desktop's name",
            "MPS with unlisted clients",
            "alone",
        ),
    ],
)
def test_what_a_process_does_decides_whether_it_holds_the_card(host, procs, names, util, held):
    host = host(procs=procs, names=names, util=util)
    host.run(5)
    assert host.totals()[1] == pytest.approx(5 * held)


def test_a_hidden_job_beside_a_desktop_still_holds_the_card(host):
    host = host(**settings(GNOME, 908 + 1024))
    host.run(5)
    assert host.owners(OWNER_ALLOCATED) == {"unknown": 5}


@pytest.mark.parametrize("phase", [0, 0.4])
def test_a_desktop_that_draws_now_and_then_gives_an_idle_notebook_no_use(host, phase):
    host = host(util="40/1/10", procs="0:1:300:g:1,0:7:2000:c:0", start=1_700_000_000 + phase)
    host.holders = {7: user("ann")}
    host.run(60)
    assert (host.owners(OWNER_ALLOCATED), host.owners(OWNER_USED)) == ({"ann": 60}, {"ann": 0})


def test_work_after_a_pause_is_not_averaged_over_the_pause(host):
    host = host(util="40/1/10", procs="0:7:1024:c:3,0:8:1024:c:1")
    assert [each.utilization for each in host.run(21).processes] == [0.3, 0.1]
